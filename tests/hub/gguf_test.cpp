// Which GGUF file a name means, and when its bytes are fetched.
#include "hub/fixture.h"
#include "hub/inventory.h"
#include "hub/removal.h"
#include "llm/gguf_names.h"
#include "llm/gguf_set.h"
#include "support/gguf_writer.h"

namespace flashmoon::hub {
namespace {

using Names = std::vector<std::string>;

TEST(GgufTags, ChooseAmongTheNamesThatPeopleGiveTheirFiles) {
  const Names names{"README.md",
                    "config.json",
                    "imatrix_unsloth.gguf",
                    "mmproj-F32.gguf",
                    "M-0.6B-BF16.gguf",
                    "M-0.6B.f16.gguf",
                    "M-0.6B-Q4_K_M.gguf",
                    "M-0.6B-IQ4_XS.gguf",
                    "M-0.6B-Q2_K.gguf",
                    "M-0.6B-Q2_K_L.gguf",
                    "M-0.6B-Q8_K_XL.gguf",
                    "M-0.6B-UD-Q8_K_XL.gguf",
                    "M-0.6B-UD-Q4_K_XL.gguf",
                    "m_0.6b_q4_0.gguf",
                    "m-q5_0.gguf",
                    "m-q5_0-00001-of-00002.gguf",
                    "m-q5_0-00002-of-00002.gguf",
                    "Q8_0/M-0.6B-Q8_0-00002-of-00002.gguf",
                    "Q8_0/M-0.6B-Q8_0-00001-of-00002.gguf",
                    "base/M-Q6_K.gguf",
                    "chat/M-Q6_K.gguf"};
  const Headers chosen{{"", "M-0.6B-Q4_K_M.gguf"},
                       {"q4_k_m", "M-0.6B-Q4_K_M.gguf"},
                       {"F16", "M-0.6B.f16.gguf"},
                       {"Q2_K", "M-0.6B-Q2_K.gguf"},
                       {"Q4_0", "m_0.6b_q4_0.gguf"},
                       {"Q5_0", "m-q5_0.gguf"},
                       {"Q8_K_XL", "M-0.6B-Q8_K_XL.gguf"},
                       {"ud-q8_k_xl", "M-0.6B-UD-Q8_K_XL.gguf"},
                       {"Q4_K_XL", "M-0.6B-UD-Q4_K_XL.gguf"},
                       {"Q8_0", "Q8_0/M-0.6B-Q8_0-00001-of-00002.gguf"},
                       {"chat", "chat/M-Q6_K.gguf"},
                       {"any-00003-of-00004.gguf", "any-00001-of-00004.gguf"}};
  for (const auto& [tag, name] : chosen)
    EXPECT_EQ(llm::choose_gguf(names, tag, "a/b"), name) << tag;
  const Names models = llm::gguf_models_among(names);
  for (const std::string& model : models) {
    EXPECT_EQ(llm::choose_gguf(names, llm::tag_of(model, models), "a/b"), model);
  }
  for (const char* tag : {"F32", "Q4_K", "Q4_XS"}) {
    EXPECT_THAT([&] { llm::choose_gguf(names, tag, "a/b"); },
                fails_with("a/b has no GGUF file for", "BF16, IQ4_XS, Q2_K, ", "UD-Q4_K_XL"));
  }
  EXPECT_THAT([&] { llm::choose_gguf(names, "Q6_K", "a/b"); },
              fails_with("several", "one of base/M-Q6_K.gguf, chat/M-Q6_K.gguf"));
}

TEST(GgufTags, HaveDefaultsOnlyWhereThereAreNoSafetensors) {
  const auto chosen = [](const Names& names) { return llm::choose_gguf(names, "", "a/b"); };
  EXPECT_EQ(chosen({"a-Q2_K.gguf", "a-Q8_0.gguf"}), "a-Q8_0.gguf");
  EXPECT_EQ(chosen({"a.gguf", "mmproj-a-Q8_0.gguf"}), "a.gguf");
  EXPECT_EQ(chosen({"a-Q8_0.gguf", "model.safetensors"}), "");
  EXPECT_EQ(chosen({"config.json"}), "");
  EXPECT_THAT([&] { chosen({"a-Q2_K.gguf", "a-F16.gguf"}); }, fails_with("one of F16, Q2_K"));
}

class GgufFiles : public HubTest {
 protected:
  GgufFiles() {
    hub.publish(commit, "m-Q4_K_M.gguf", file_holding("four"));
    hub.publish(commit, "big/m-Q8_0-00001-of-00002.gguf", part(0, 2).bytes());
    hub.publish(commit, "big/m-Q8_0-00002-of-00002.gguf", part(1, 2).tensor("b", {}).bytes());
  }

  /// Its header takes two reads, and most of it is weights.
  static std::string file_holding(const std::string& tensor) {
    const std::string long_text = test::GgufWriter::string(std::string(300'000, 'a'));
    return test::GgufWriter().set("text", 8, long_text).tensor(tensor, {}).bytes() +
           std::string(1 << 20, 'w');
  }

  static test::GgufWriter part(std::uint32_t index, std::uint32_t count) {
    return test::GgufWriter().set("split.no", index).set("split.count", count);
  }

  static llm::GgufSet set_in(const ModelFiles& files) {
    const auto set = llm::open_gguf_set(llm::sources_of(files)).get();
    return set ? *set : llm::GgufSet();
  }

  llm::GgufSet open(const std::string& model) const {
    return set_in(files_of(open_origin(model, settings)));
  }

  /// As loading does.
  static void read_weights(const llm::GgufSet& set) { ASSERT_NE(set.back().file->data(), nullptr); }

  void pull(const std::string& model) const {
    const auto origin = open_origin(model, settings, Version::kNewest);
    read_weights(set_in(files_of(origin)));
    origin->adopt();
  }

  static std::string tensor_of(const llm::GgufSet& set) {
    return set.back().header.tensors().begin()->first;
  }

  Names listed() const {
    Names names;
    for (const CachedModel& model : list_cached(settings.cache))
      names.push_back(model.name + (model.is_unfinished ? " unfinished" : ""));
    return names;
  }

  Names ranges_asked() {
    Names ranges;
    for (const SeenRequest& request : hub.take_requests()) {
      if (request.method == "GET" && request.target.find(".gguf") != std::string::npos)
        ranges.push_back(request.range);
    }
    return ranges;
  }

  const std::string newer = std::string(40, 'b');
  const std::string url = hub.endpoint() + "/any/folder/resolve/main/m-Q4_K_M.gguf";
};

TEST_F(GgufFiles, ComeOnlyOnceWeightsAreReadAndThenNeedNoRequest) {
  const llm::GgufSet set = open("owner/model:q4_k_m");
  EXPECT_EQ(tensor_of(set), "four");
  EXPECT_EQ(ranges_asked(), (Names{"bytes=0-262143", "bytes=262144-524287"}));
  EXPECT_FALSE(fs::exists(cached("blobs")));
  read_weights(set);
  EXPECT_EQ(ranges_asked(), Names{""});
  EXPECT_EQ(read(snapshot("m-Q4_K_M.gguf")), file_holding("four"));
  for (const char* name : {"owner/model:Q4_K_M", "owner/model", "owner/model:m-Q4_K_M.gguf",
                           "https://huggingface.co/owner/model/blob/main/m-Q4_K_M.gguf"}) {
    read_weights(open(name));
  }
  fs::remove_all(cached(".flashmoon"));  // As another program would have left it.
  read_weights(open("owner/model:Q4_K_M"));
  read_weights(open("owner/model"));
  EXPECT_TRUE(hub.take_requests().empty());
}

TEST_F(GgufFiles, AreTheDefaultWhereTheNameOrTheLackOfAConfigSaysSo) {
  const ModelFiles plain = files_of(open_origin("owner/model", settings));
  EXPECT_TRUE(set_in(plain).empty());
  EXPECT_NE(plain("config.json", true), nullptr);
  EXPECT_EQ(hub.take_requests().size(), 2);
  EXPECT_EQ(tensor_of(open("owner/model-GGUF")), "four");
  hub.publish(newer, "only.gguf", file_holding("only"));
  EXPECT_EQ(tensor_of(open("owner/other")), "only");
  EXPECT_THAT([&] { open("owner/model:Q5_0"); }, fails_with("one of Q8_0, Q4_K_M"));
}

TEST_F(GgufFiles, NeedAListingUnlessTheyAreNamed) {
  hub.misbehave("GET", {{.status = 404}});
  EXPECT_THAT([&] { open("owner/model:Q8_0"); },
              fails_with("cannot list", "owner/model:FILE.gguf"));
  hub.misbehave("GET", {{.status = 200}});
  EXPECT_THAT([&] { open("owner/model:Q8_0"); }, fails_with("not JSON"));
  hub.misbehave("GET", {{.status = 200, .body = R"({"sha": "../..", "siblings": []})"}});
  EXPECT_THAT([&] { open("owner/model:Q8_0"); }, fails_with("names no commit"));
  settings.offline = true;
  EXPECT_THAT([&] { open("owner/model:Q8_0"); }, fails_with("HF_HUB_OFFLINE"));
}

TEST_F(GgufFiles, GiveTheirHeadersThroughSetbacks) {
  hub.misbehave("GET", {{.cut_after = 1000}, {.status = 503}, {.ignore_range = true}});
  const llm::GgufSet set = open("owner/model:m-Q4_K_M.gguf");
  EXPECT_EQ(ranges_asked().at(1), "bytes=1000-262143");
  read_weights(set);
}

TEST_F(GgufFiles, AreHeldToTheHeaderThatWasUsed) {
  hub.misbehave("GET", std::vector(2, Quirk{.body = file_holding("fake")}));
  const llm::GgufSet set = open("owner/model:m-Q4_K_M.gguf");
  EXPECT_THAT([&] { read_weights(set); }, fails_with("differs from the header"));
  EXPECT_EQ(tensor_of(open("owner/model:m-Q4_K_M.gguf")), "four");
}

TEST_F(GgufFiles, ComeWithAllTheirParts) {
  read_weights(open("owner/model:Q8_0"));
  settings.offline = true;
  EXPECT_EQ(open("owner/model:Q8_0").size(), 2);
  EXPECT_EQ(set_in(gguf_files(snapshot("big/m-Q8_0-00002-of-00002.gguf"))).size(), 2);
  EXPECT_EQ(set_in(folder_files(snapshot("big"))).size(), 2);
}

TEST_F(GgufFiles, AreRefusedIfTheirPartsDisagree) {
  const auto opening = [&](const test::GgufWriter& first, const test::GgufWriter& second) {
    write(folder / "a-00001-of-00002.gguf", first.bytes());
    write(folder / "a-00002-of-00002.gguf", second.bytes());
    return [&] { set_in(folder_files(folder)); };
  };
  EXPECT_THAT(opening(part(1, 2), part(1, 2)), fails_with("is part 2 of 2", "where part 1"));
  EXPECT_THAT(opening(part(0, 2), part(1, 3)), fails_with("is part 2 of 3"));
  EXPECT_THAT(opening(part(0, 3), part(1, 3)), fails_with("has no a-00002-of-00003.gguf"));
  EXPECT_THAT(opening(part(0, 2000), part(1, 2)), fails_with("2000 parts"));
  EXPECT_THAT(opening(part(0, 2).tensor("a", {}), part(1, 2).tensor("a", {})),
              fails_with("an earlier part"));
  EXPECT_THAT(opening(part(0, 2).set("split.tensors.count", 2), part(1, 2).tensor("a", {})),
              fails_with("hold 2 tensors"));
}

TEST_F(GgufFiles, FromOtherServersAreCachedByUrlAndGetNoToken) {
  settings.token = "secret";
  read_weights(open(url + "?signature=1"));
  for (const SeenRequest& request : hub.take_requests()) EXPECT_EQ(request.authorization, "");
  hub.publish(newer, "m-Q4_K_M.gguf", file_holding("newer"));
  EXPECT_EQ(tensor_of(open(url + "?signature=1")), "four");
  EXPECT_TRUE(hub.take_requests().empty());
  EXPECT_EQ(listed(), Names{url});
  pull(url + "?signature=1");
  EXPECT_EQ(tensor_of(open(url + "?signature=1")), "newer");
  remove_cached(settings.cache, url);
  EXPECT_EQ(listed(), Names{});

  const std::string absent = hub.endpoint() + "/absent.gguf";
  EXPECT_THAT([&] { open(absent + "?signature=1"); }, fails_with(absent + " (HTTP 404"));
  EXPECT_THAT([&] { open("http://me:secret@127.0.0.1/a.gguf"); }, fails_with("password"));
}

TEST_F(GgufFiles, FromOtherServersAreNotMixedOfTwoVersions) {
  const llm::GgufSet set = open(url);
  const Quirk changed{.headers = {{"ETag", "other"}}, .body = file_holding("five")};
  hub.misbehave("GET", {{}, {.cut_after = 1000}, changed, changed});
  EXPECT_THAT([&] { read_weights(set); }, fails_with("the file has changed"));
}

TEST_F(GgufFiles, StayInUseUntilAnUpdateHasWorked) {
  pull("owner/model:Q8_0");
  pull("owner/model:Q4_K_M");
  hub.publish(newer, "m-Q4_K_M.gguf", file_holding("newer"));
  for (const char* name : {"big/m-Q8_0-00001-of-00002.gguf", "big/m-Q8_0-00002-of-00002.gguf"})
    hub.publish(newer, name, read(snapshot(name)));
  hub.misbehave("GET", {{}, {}, {}, {.cut_after = 1000}, {.status = 404}});
  EXPECT_THAT([&] { pull("owner/model:Q4_K_M"); }, fails_with("resumes at byte 1000"));
  EXPECT_EQ(tensor_of(open("owner/model:Q4_K_M")), "four");
  EXPECT_EQ(listed(), (Names{"owner/model:Q4_K_M", "owner/model:Q8_0",
                             "owner/model@" + newer + ":Q4_K_M unfinished"}));
  pull("owner/model:Q4_K_M");
  settings.offline = true;
  EXPECT_EQ(tensor_of(open("owner/model:Q4_K_M")), "newer");
  EXPECT_EQ(tensor_of(open("owner/model@" + commit + ":Q4_K_M")), "four");

  EXPECT_EQ(remove_cached(settings.cache, "owner/model@" + commit).models.size(), 2);
  EXPECT_EQ(tensor_of(open("owner/model:Q8_0")), "b");
  remove_cached(settings.cache, "owner/model:q8_0");
  EXPECT_EQ(listed(), Names{"owner/model:Q4_K_M"});
  EXPECT_THAT([&] { remove_cached(settings.cache, "owner/model:Q8_0"); }, fails_with("is not in"));
#ifndef _WIN32
  EXPECT_EQ(names_in(cached("blobs")), Names{sha256_of(file_holding("newer"))});
#endif
  remove_cached(settings.cache, "owner/model:Q4_K_M");
  EXPECT_FALSE(fs::exists(cached("")));
}

}  // namespace
}  // namespace flashmoon::hub

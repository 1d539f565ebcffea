flashmoon_layer(model
  SOURCES backend.cpp batch_tensors.cpp cache.cpp chat.cpp checked_model.cpp checkpoint.cpp
          checks.cpp config.cpp console.cpp decoder.cpp drafter.cpp engine.cpp executor.cpp
          files.cpp frequencies.cpp generation_defaults.cpp gpu_backend.cpp host_backend.cpp
          kv_store.cpp loading.cpp model.cpp network.cpp perplexity.cpp placer.cpp reply.cpp
          reply_text.cpp runner.cpp scheduler.cpp sizing.cpp source.cpp tensor_files.cpp
          thought_markers.cpp tokenizer_files.cpp
          gguf_names.cpp gguf_set.cpp
  PUBLIC flashmoon::ops flashmoon::tokenizer
  PRIVATE flashmoon::chat_template flashmoon::cpu flashmoon::io)

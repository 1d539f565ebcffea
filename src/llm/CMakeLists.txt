flashmoon_layer(model
  SOURCES backend.cpp cache.cpp chat.cpp checkpoint.cpp checks.cpp config.cpp context.cpp
          decoder.cpp files.cpp frequencies.cpp generation_defaults.cpp gpu_backend.cpp
          host_backend.cpp loading.cpp model.cpp network.cpp perplexity.cpp programs.cpp
          reply_text.cpp sequence.cpp source.cpp tensor_files.cpp tokenizer_files.cpp
  PUBLIC flashmoon::ops flashmoon::tokenizer
  PRIVATE flashmoon::chat_template flashmoon::cpu flashmoon::io)

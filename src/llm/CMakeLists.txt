flashmoon_layer(model
  SOURCES activations.cpp annex_pool.cpp backend.cpp batch_tensors.cpp cache.cpp cache_cost.cpp
          chat.cpp checked_model.cpp checkpoint.cpp checks.cpp config.cpp decoder.cpp
          decoder_mixers.cpp drafter.cpp engine.cpp executor.cpp files.cpp generation_defaults.cpp
          gguf_checkpoint.cpp gguf_config.cpp gguf_names.cpp gguf_set.cpp gpu_backend.cpp
          host_backend.cpp kv_store.cpp layer.cpp loading.cpp model.cpp network.cpp outline.cpp
          perplexity.cpp placer.cpp recall.cpp reply.cpp reply_text.cpp runner.cpp
          safetensors_checkpoint.cpp scheduler.cpp sizing.cpp source.cpp stored_model.cpp
          tensor_files.cpp thought_markers.cpp tokenizer_files.cpp
          families/family.cpp families/gemma3.cpp families/gemma4.cpp
          families/llama.cpp families/mistral.cpp families/parts.cpp families/phi3.cpp
          families/qwen.cpp families/qwen3_5.cpp families/rope.cpp families/smollm3.cpp
  PUBLIC flashmoon::ops flashmoon::tokenizer
  PRIVATE flashmoon::chat_template flashmoon::cpu flashmoon::io)

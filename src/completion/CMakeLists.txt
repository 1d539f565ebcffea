flashmoon_layer(completion
  SOURCES chat_format.cpp choice.cpp completion.cpp control_tokens.cpp conversation.cpp envelope.cpp
          field.cpp json.cpp messages.cpp order_reader.cpp plain_schema.cpp reply_grammar.cpp
          schema.cpp schema_cost.cpp schema_keywords.cpp settings.cpp template_adapter.cpp
          tool_syntax.cpp syntaxes/gemma.cpp syntaxes/hermes.cpp syntaxes/json_arguments.cpp
          syntaxes/llama.cpp syntaxes/pattern.cpp syntaxes/qwen_xml.cpp
          console.cpp console_files.cpp saved_conversation.cpp
  PUBLIC flashmoon::model
  PRIVATE flashmoon::chat_template flashmoon::grammar flashmoon::io)

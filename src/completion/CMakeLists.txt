flashmoon_layer(completion
  SOURCES choice.cpp completion.cpp envelope.cpp field.cpp json.cpp order_reader.cpp
          plain_schema.cpp schema.cpp schema_keywords.cpp settings.cpp
  PUBLIC flashmoon::model
  PRIVATE flashmoon::chat_template flashmoon::grammar flashmoon::io)

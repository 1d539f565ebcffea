flashmoon_layer(chat_template
  SOURCES arguments.cpp builtins.cpp characters.cpp chat_template.cpp collections.cpp
          expression_parser.cpp formats.cpp interpolation.cpp interpreter.cpp letter_case.cpp
          lexer.cpp numbers.cpp numerals.cpp operators.cpp parser.cpp repr.cpp string_methods.cpp
          value.cpp
  PUBLIC flashmoon::core
  PRIVATE flashmoon::io)

if(EMSCRIPTEN)
  target_sources(flashmoon_chat_template PRIVATE case_tables_js.cpp)
  target_link_libraries(flashmoon_chat_template PRIVATE flashmoon::js)
else()
  target_sources(flashmoon_chat_template PRIVATE case_tables.cpp)
  flashmoon_link_dependency(chat_template utf8proc::utf8proc utf8proc)
endif()

flashmoon_embed_wgsl(bench .)
flashmoon_layer(bench
  SOURCES attention.cpp backward.cpp ceilings_gpu.cpp engine.cpp jobs.cpp kernels.cpp layouts.cpp
          measure.cpp model.cpp naive.cpp
  SIMD ceilings_cpu.cpp
  PUBLIC flashmoon::model
  PRIVATE flashmoon::cpu flashmoon_simd)

# Reel's compilers and libraries, for a machine where you have no root. docs/install.md has the steps.
name: reel
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - pkg-config
  - onednn=*=omp*
  - libhwy
  - fmt
  - cli11
  - nlohmann_json
  - zlib
  - libarchive
  - libpng
  - libjpeg-turbo
  - libexif
  - libmd
  - libcurl
  - openmpi
  - catch2
  - python

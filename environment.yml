# Compilers without root:  conda env create -f environment.yml && conda activate objblas && pip install .
name: objblas
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pip
  - make
  - gcc
  - gfortran
  - valgrind

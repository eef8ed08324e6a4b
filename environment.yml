# conda env create -f environment.yml && conda activate akt-pmil && make book
name: akt-pmil
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - make
  - pip
  # the library
  - cvxpy>=1.6
  - joblib>=1.5
  - lazy-loader>=0.4
  - numba>=0.61
  - numpy>=2.2
  - pandas>=2.2
  - platformdirs>=4
  - psutil>=5.9
  - scikit-learn>=1.8
  - scipy>=1.14
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - typer>=0.19
  # data and images
  - h5py
  - pillow>=11.3
  - pyarrow>=17
  - pywavelets
  - scikit-image>=0.25
  # the book, clusters and tests
  - distributed
  - ipykernel
  - ipywidgets
  - jupyter
  - jupyter-book>=1.0.4,<2
  - matplotlib-base
  - nbval
  - papermill
  - pytest
  # the package, and whatever of its extras is not above
  - pip:
      - --editable .[dev]

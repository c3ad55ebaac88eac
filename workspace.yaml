load_from:
  - python_module: bagmill.pipelines.definitions

site_name: unspur
site_description: Train predictors that don't lean on shortcuts.
strict: true
use_directory_urls: false # so that the built pages also open from disk

nav:
  - Quick start: index.md
  - Limits: limits.md
  - Guides:
      - Tables: tables.md
      - Images: images.md
      - Text: text.md
      - Pretrained encoders: pretrained.md
      - An unknown nuisance: sources.md
      - Reading the report: audit.md
      - A worked example: heart-disease.md
  - Scale and deploy:
      - Large data: large-data.md
      - A cluster: cluster.md
      - Long trainings: long-training.md
      - Export to ONNX: export.md
  - Reference:
      - Python API: api.md
      - Command line: command-line.md
      - Input files: files.md
      - Input values: values.md
      - Model files: model-files.md
      - Compatibility: compatibility.md
  - Method and papers:
      - Method: method.md
      - The NuRD paper: nurd-paper.md
      - The environment inference paper: environment-paper.md
  - Figures:
      - Natural data: benchmarks-natural.md
      - Planted shortcuts: benchmarks.md
      - Networks: benchmarks-networks.md
      - The audit: benchmarks-audit.md
      - An inferred nuisance: benchmarks-inferred.md
      - Scale: benchmarks-scale.md
      - The NuRD paper: benchmarks-nurd-paper.md
      - The environment inference paper: benchmarks-environment-paper.md
  - Contributing: contributing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # web fonts would come from another host
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: black }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: black }
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/name:markdown.extensions.toc.slugify_unicode # keeps β in an anchor, as Git hosts do

hooks: [scripts/site_hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            extensions: [scripts/site_docstrings.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            line_length: 88
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

# MkDocs refuses a configuration file that lies directly among the pages, hence this folder.
site_name: kernfit
docs_dir: ..
site_dir: ../../site
exclude_docs: /config/

theme:
  name: readthedocs

nav:
  - index.md
  - install.md
  - Models:
      - regression.md
      - density.md
      - partially-linear.md
      - bandwidths.md
      - intervals.md
  - Working with other libraries:
      - data.md
      - dask.md
      - backend.md
      - coming-from.md
  - What to expect:
      - accuracy.md
      - speed.md
      - evidence.md
      - dimension.md
  - api.md
  - Working on kernfit:
      - architecture.md
      - development.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../../python]
          options:
            docstring_style: numpy
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

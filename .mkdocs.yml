site_name: inferreg
strict: true
exclude_docs: "*.py"
theme:
  font: false
markdown_extensions: [tables, pymdownx.superfences, docs.table_bars]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            # Formula functions document the options that they pass on.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
nav:
  - index.md
  - tutorial.md
  - choosing.md
  - porting.md
  - Guides:
      - guide/formulas.md
      - guide/least-squares.md
      - guide/robust-errors.md
      - guide/surveys.md
      - guide/anova.md
      - guide/means.md
      - guide/bootstrap.md
      - guide/fixed-effects.md
      - guide/panels.md
      - guide/instruments.md
      - guide/mixed-models.md
      - guide/gee.md
      - guide/glm.md
      - guide/counts.md
      - guide/ordered-and-matched.md
      - guide/shrinkage.md
      - guide/quantile-regression.md
      - guide/robust-regression.md
      - guide/nonlinear.md
      - guide/curves.md
      - guide/selection.md
      - guide/by-group.md
      - guide/scikit-learn.md
      - guide/diagnostics.md
      - guide/plots.md
      - guide/tables.md
      - saving.md
      - guide/dask.md
  - Methods:
      - methods/least-squares.md
      - methods/covariances.md
      - methods/surveys.md
      - methods/anova.md
      - methods/means.md
      - methods/bootstrap.md
      - methods/absorbed-effects.md
      - methods/instruments.md
      - methods/mixed-models.md
      - methods/gee.md
      - methods/glm.md
      - methods/responses.md
      - methods/shrinkage.md
      - methods/quantile-regression.md
      - methods/robust-regression.md
      - methods/nonlinear.md
      - methods/curves.md
      - methods/diagnostics.md
      - methods/dask.md
  - reference.md
  - calibration.md
  - performance.md
  - architecture.md
  - changelog.md

site_name: maxent
theme:
  name: readthedocs
  highlightjs: false
extra_css: [tables.css]
use_directory_urls: false
nav:
  - Start: index.md
  - Jobs:
      - Weight a survey: raking.md
      - Balance a study: balancing.md
      - Put views on scenarios: scenarios.md
      - Fit a table: tables.md
      - Derive a distribution: distributions.md
      - Many variables: products.md
      - Classes, choices and presences: learning.md
      - Teach: teaching.md
      - Work with CVXPY: cvxpy.md
      - Many problems, and large data: scale.md
  - Reference:
      - The constraint language: language.md
      - Mathematics and signs: mathematics.md
      - Verdicts and limits: verdicts.md
      - Commands and files: files.md
      - API: api.md
      - Performance: performance.md
      - Architecture: architecture.md

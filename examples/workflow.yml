# Copy this to .github/workflows/kcompat.yml, and name kcompat's repository and a commit of it in `uses`.
name: kcompat
on: [push, pull_request]
permissions:
  contents: read
  security-events: write
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: make
      - uses: OWNER/kcompat@COMMIT
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('kcompat.sarif') != '' }}
        with:
          sarif_file: kcompat.sarif

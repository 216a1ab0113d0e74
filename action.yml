name: kcompat
description: Check that eBPF programs load and attach on each kernel that you ship to.
branding: {icon: check-circle, color: green}

inputs:
  arguments:
    description: What follows `kcompat check`, quoted as for a shell. Without any, kcompat.toml says what to check.
    default: ""
  working-directory:
    description: The folder to run in.
    default: "."
  qemu:
    description: The packages to install so that kernels boot. Add qemu-system-arm for arm64, or leave it empty.
    default: qemu-system-x86
  sarif-file:
    description: Where to write the findings for code scanning, from the working directory.
    default: kcompat.sarif

runs:
  using: composite
  steps:
    - name: Name the caches
      id: setup
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/setup"'

    - name: Restore kcompat
      id: binary
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.setup.outputs.prefix }}
        key: kcompat-binary-${{ steps.setup.outputs.build }}

    - name: Install kcompat and QEMU
      shell: bash
      env:
        PREFIX: ${{ steps.setup.outputs.prefix }}
        PACKAGES: ${{ inputs.qemu }}
      run: '"$GITHUB_ACTION_PATH/action/install"'

    - name: Save kcompat
      if: steps.binary.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.setup.outputs.prefix }}
        key: kcompat-binary-${{ steps.setup.outputs.build }}

    - name: Restore kernels and guests
      id: kernels
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.setup.outputs.cache }}
        key: kcompat-cache-${{ runner.arch }}-${{ github.job }}-${{ github.run_id }}
        restore-keys: kcompat-cache-${{ runner.arch }}-${{ github.job }}-

    - name: Check
      id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGUMENTS: ${{ inputs.arguments }}
        SARIF_FILE: ${{ inputs.sarif-file }}
      run: '"$GITHUB_ACTION_PATH/action/check"'

    # A red gate keeps its cache too, which the combined cache action would not.
    - name: Save kernels and guests
      if: ${{ !cancelled() && steps.check.outcome != 'skipped' && steps.kernels.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.setup.outputs.cache }}
        key: kcompat-cache-${{ runner.arch }}-${{ github.job }}-${{ github.run_id }}

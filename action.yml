name: mobilediag
description: Check how MNN will lower your .onnx and .mnn models, and fail on the nodes that will hurt on a phone.
branding:
  icon: smartphone
  color: blue

inputs:
  models:
    description: Models, folders or patterns, one a line. By default, those that the configuration names.
  backend:
    description: metal, opencl-image, opencl-buffer, vulkan, vulkan-buffer or cpu.
  mnn:
    description: The MNN release that the app links.
  baseline:
    description: A baseline file. Only what is new or grew fails.
  config:
    description: A configuration file. By default, the nearest mobilediag.toml or pyproject.toml.
  fail-on:
    description: error, warning, note or never.
  html:
    description: Where to write the HTML report.
  sarif:
    description: Where to write SARIF.
  markdown:
    description: Where to write the Markdown of the job summary as well.
  args:
    description: Further options of `mobilediag scan`, quoted as in a shell.
  python-version:
    description: The Python that runs mobilediag. The job's own stays as it is.
    default: "3.12"

outputs:
  verdict:
    description: pass, fail or error.
    value: ${{ steps.scan.outputs.verdict }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        environment="$RUNNER_TEMP/mobilediag"
        "$PYTHON" -m venv "$environment"
        python="$environment/bin/python"
        [ -x "$python" ] || python="$environment/Scripts/python.exe"
        "$python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "python=$python" >> "$GITHUB_OUTPUT"

    # Inputs reach the script as variables, so that a file's name is never run as shell code.
    - id: scan
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        PYTHONUTF8: "1"
        MODELS: ${{ inputs.models }}
        BACKEND: ${{ inputs.backend }}
        MNN: ${{ inputs.mnn }}
        BASELINE: ${{ inputs.baseline }}
        CONFIG: ${{ inputs.config }}
        FAIL_ON: ${{ inputs.fail-on }}
        HTML: ${{ inputs.html }}
        SARIF: ${{ inputs.sarif }}
        MARKDOWN: ${{ inputs.markdown }}
        ARGS: ${{ inputs.args }}
      run: |
        started="$(mktemp "$RUNNER_TEMP/mobilediag.XXXXXX")"
        summary="${MARKDOWN:-$started.md}"
        set -- --format github --markdown "$summary"
        for option in "backend=$BACKEND" "mnn=$MNN" "baseline=$BASELINE" "config=$CONFIG" "fail-on=$FAIL_ON" \
          "html=$HTML" "sarif=$SARIF"; do
          if [ -n "${option#*=}" ]; then set -- "$@" "--$option"; fi
        done
        words="$(printf '%s' "$ARGS" | xargs printf '%s\n')"
        while IFS= read -r word; do
          if [ -n "$word" ]; then set -- "$@" "$word"; fi
        done <<< "$words"
        set -- "$@" --
        while read -r model; do
          if [ -n "$model" ]; then set -- "$@" "$model"; fi
        done <<< "$MODELS"

        status=0
        "$PYTHON" -P -m mobilediag scan "$@" || status=$?
        if [ -f "$summary" ]; then find "$summary" -newer "$started" -exec cat {} + >> "$GITHUB_STEP_SUMMARY"; fi
        case $status in 0) verdict=pass ;; 1) verdict=fail ;; *) verdict=error ;; esac
        echo "verdict=$verdict" >> "$GITHUB_OUTPUT"
        exit $status

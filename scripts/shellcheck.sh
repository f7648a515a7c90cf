#!/bin/bash
# Checks every shell file in git, known by its name or by its first line.
set -euo pipefail
cd "$(dirname "$0")/.."

shebang='^#!.*[/ ](ba|da|a)?sh( |$)'
git ls-files | while read -r file; do
    # A template is not shell until it is rendered.
    [[ -f $file && $file != *.j2 ]] || continue
    if [[ $file == *.sh ]] || head -n 1 "$file" | grep -qE "$shebang"; then
        echo "$file"
    fi
done | xargs --delimiter='\n' shellcheck

# A healthy boot must give doctor no error at any moment.

# Runs doctor on the host each second, until `doctor_found_no_error`.
sample_doctor() { # HOST BINARY
    while [[ ! -e sampling.done ]]; do
        # It exits 3 on an error, which the sample shows. While the host is off there is none.
        on "$1" "$2" doctor --output json 2>/dev/null | jq --compact-output . || true
        sleep 1
    done >"$logs/doctor.jsonl" &
    sampler=$!
}

doctor_found_no_error() {
    local samples errors
    touch sampling.done
    wait "$sampler"
    samples=$(wc -l <"$logs/doctor.jsonl")
    ((samples >= 10)) || fail "doctor was sampled only $samples times"
    errors=$(jq --compact-output '.findings[] | select(.severity == "error") | [.id, .summary, .evidence]' \
        "$logs/doctor.jsonl" | sort | uniq --count)
    expect "errors in $samples samples of doctor" "$errors" ""
    echo "        $samples samples"
}

# shellcheck shell=bash
# What the suites and the cluster's script both use.

# eventually SECONDS COMMAND...: tries until the command succeeds. Prints its last output.
eventually() {
  local deadline=$((SECONDS + $1)) output
  shift
  until output=$("$@" 2>&1); do
    if ((SECONDS >= deadline)); then
      printf 'gave up on: %s\n%s\n' "$*" "$output" >&2
      return 1
    fi
    sleep 0.3
  done
  [[ -z $output ]] || echo "$output"
}

# free_port: a TCP port that is not in use, below the range that the kernel hands out.
free_port() {
  local port
  while port=$((20000 + SRANDOM % 12000)); do
    grep -qs "$(printf ':%04X ' "$port")" /proc/net/tcp{,6} || break
  done
  echo "$port"
}

# has_ended PID
has_ended() { [[ ! -e /proc/$1 ]] || grep -qs '^State:.Z' "/proc/$1/status"; }

# certificate FILE SUBJECT [ISSUER [ALTERNATIVE_NAMES]]: makes FILE.key and FILE.crt. ISSUER is the
# FILE of an authority; without it, this makes one.
certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7 -subj "$2" \
    ${3:+-CA "$3.crt" -CAkey "$3.key" -addext basicConstraints=CA:FALSE} \
    ${4:+-addext "subjectAltName=$4"} -keyout "$1.key" -out "$1.crt" 2>/dev/null
}

# load_image NAME:TAG ROOTFS [CONFIG]: gives the kubelet an image of that folder, without a builder.
# CONFIG is JSON, such as {"Entrypoint":["/bin/sh"],"User":"65532"}.
load_image() {
  local folder
  folder=$(mktemp -d -p "$CLUSTER")
  tar -C "$2" -cf "$folder/layer.tar" .
  jq -n --argjson config "${3:-null}" --arg arch "$(uname -m | sed "s/x86_64/amd64/; s/aarch64/arm64/")" \
    --arg layer "sha256:$(sha256sum <"$folder/layer.tar" | cut -d ' ' -f 1)" \
    '{architecture: $arch, os: "linux", config: ({Env: ["PATH=/usr/local/bin:/bin"]} + $config),
      rootfs: {type: "layers", diff_ids: [$layer]}}' >"$folder/config.json"
  jq -n --arg tag "$1" '[{Config: "config.json", RepoTags: [$tag], Layers: ["layer.tar"]}]' \
    >"$folder/manifest.json"
  tar -C "$folder" -cf - manifest.json config.json layer.tar | ctr -n k8s.io images import - >/dev/null
  rm -r "$folder"
}

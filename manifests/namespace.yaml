apiVersion: v1
kind: Namespace
metadata:
  name: wattsched
  labels:
    # The agent mounts the host's /proc and /sys.
    pod-security.kubernetes.io/enforce: privileged

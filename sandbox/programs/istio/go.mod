// This module pins Istio's CRDs for the sandbox, so that Serin's own module needs no router's.
module github.com/serin-rollouts/serin/sandbox/programs/istio

go 1.26.0

require istio.io/api v1.32.2

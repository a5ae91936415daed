package e2e

import (
	"testing"

	"github.com/serin-rollouts/serin/spec"
)

func TestHoldsThatOutlastTheTokenAreRefused(t *testing.T) {
	s := openShop(t)
	s.grant("releaser", documentedRole(t).Rules...)
	_, tokenForAnHour := s.actAs("releaser")
	s.kubeconfig = s.kubeconfigWith(tokenForAnHour)
	release := s.file("release.yaml", `{apiVersion: serin.dev/v1, kind: Release, metadata: {name: `+s.namespace+`}, spec: {
  rollout: {image: "`+image("v2")+`", hold: 40m}, waves: [{targets: [{deployment: shop}]}]}}`)

	s.rollout("v2", "--steps", "20,50", "--hold", "40m").isRefused(spec.CauseUnsafe, "credentials expire in", "--force")
	s.serin("rollout", "-f", release, "-o", "json").isRefused(spec.CauseUnsafe, "credentials expire in")
	s.rollout("v2", "--hold", "40m", "--dry-run").exits(0)
	s.rollout("v2", "--hold", "2h", "--dry-run", "--force").exits(0)

	s.assertUntouched()
}

package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/serin-rollouts/serin/spec"
)

func stagesOfTrickle(status spec.Status) []spec.Event {
	return slices.DeleteFunc(slices.Clone(status.Events), func(event spec.Event) bool { return event.Phase != spec.PhaseTrickling })
}

func TestTrickleGoesThroughEveryRouter(t *testing.T) {
	takesLong(t)
	t.Parallel()
	for _, kind := range routers {
		t.Run(kind.name, func(t *testing.T) {
			r := newShop(t).open().addRouter(kind, "shop")
			stop := r.sendThroughGateway(2 * usualLoad)
			flags := append([]string{"--route", r.Flag(r.namespace), "--steps", "50", "--hold", "1m"}, kind.flags...)

			status := r.judged("bad", flags...).ends(spec.Failed, "errors")

			assert.NotEmpty(t, stagesOfTrickle(status))
			assert.NotContains(t, lines(eventTexts(status)), "holding for")
			r.assertNoneDropped(stop(), "bad")
			r.assertRouterAsItBegan()
		})
	}
}

func TestBadReleaseEndsInItsTrickle(t *testing.T) {
	r := openRoutedShop(t)
	stop := r.sendThroughGateway(usualLoad)

	status := r.routed("bad", "--steps", "90", "--hold", "5m").ends(spec.Failed, "errors")

	assert.NotEmpty(t, stagesOfTrickle(status))
	assert.NotContains(t, lines(eventTexts(status)), "holding for", "it never had its step's share")
	assert.Contains(t, lines(status.Notes), "Step 1 begins with a trickle of about 3 requests a second")
	r.assertNoneDropped(stop(), "bad")
	r.assertAsItBegan()
}

func eventTexts(status spec.Status) (texts []string) {
	for _, event := range status.Events {
		texts = append(texts, event.Text)
	}
	return texts
}

func TestTrickleOfPodsIsOnePodAndAsksForCompressedPages(t *testing.T) {
	s := openShop(t)
	tap, stop := s.proxyAPI(), s.sendTraffic(usualLoad)
	deployments := record[*appsv1.Deployment](s, cluster.AppsV1().Deployments(s.namespace))

	status := s.rollout("v2", "--steps", "50", "--hold", "4s", "--promote", "never").ends(spec.Verified, spec.CausePassed)

	var sizes []int32
	for _, deployment := range deployments() {
		if deployment.Name == s.canaryName() {
			sizes = append(sizes, *deployment.Spec.Replicas)
		}
	}
	assert.Equal(t, []int32{1, status.Steps[0].CanaryPods}, slices.Compact(sizes)[:2])
	assert.Len(t, stagesOfTrickle(status), 1)
	s.assertNoneDropped(stop(), "v2")
	assert.NotEmpty(t, tap.seen(isPageRead))
	assert.Empty(t, tap.seen(func(r *http.Request) bool { return isPageRead(r) && r.Header.Get("Accept-Encoding") != "gzip" }))

	planned := s.rollout("v2", "--steps", "50", "--hold", "4s", "--ramp", "OFF", "--dry-run").status()
	assert.NotContains(t, lines(planned.Notes), "trickle")
}

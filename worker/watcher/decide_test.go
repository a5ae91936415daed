package watcher

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/template"
)

// shop has two pods, of which so many have its template v2.
func shop(t *testing.T, label string, paused bool, state gitops.State, updated int) *appsv1.Deployment {
	deployment := fixture.Parse[*appsv1.Deployment](t, fmt.Sprintf(`{metadata: {uid: d, labels: {serin.dev/canary: %q}},
		spec: {replicas: 2, paused: %t, template: {spec: {hostname: v2}}}, status: {replicas: 2, updatedReplicas: %d}}`, label, paused, updated))
	if state != "" {
		deployment.Annotations = map[string]string{gitops.StatusKey: string(state), gitops.TemplateKey: template.Digest(deployment.Spec.Template)}
	}
	return deployment
}

func TestWhatTheWatcherDoes(t *testing.T) {
	newerThanItsStatus := shop(t, "auto", true, gitops.Failed, 0)
	newerThanItsStatus.Spec.Template.Spec.Hostname = "v3"
	recreating := shop(t, "auto", false, "", 0)
	recreating.Status.Replicas = 0
	now := time.Now()
	starting := func(since time.Duration) *appsv1.Deployment {
		deployment := shop(t, "auto", false, "", 2)
		deployment.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing, Reason: "ReplicaSetUpdated"}}
		deployment.Status.Conditions[0].LastUpdateTime.Time = now.Add(-since)
		return deployment
	}
	for name, c := range map[string]struct {
		deployment              *appsv1.Deployment
		hold, guard, withoutAny action
	}{
		"at rest":                      {shop(t, "auto", false, "", 2), leave, pause, warn},
		"being promoted":               {shop(t, "auto", false, "", 1), leave, leave, warn},
		"between Recreate's two steps": {recreating, leave, leave, warn},
		"its first pods are starting":  {starting(time.Second), leave, leave, warn},
		"they never become ready":      {starting(time.Hour), leave, pause, warn},
		"idle":                         {shop(t, "auto", true, gitops.Idle, 2), release, leave, leave},
		"waiting":                      {shop(t, "auto", true, gitops.Waiting, 0), examine, examine, examine},
		"failed":                       {shop(t, "auto", true, gitops.Failed, 0), leave, leave, leave},
		"a fix after a failure":        {newerThanItsStatus, examine, examine, examine},
		"a person's pause":             {shop(t, "auto", true, "", 2), leave, leave, leave},
		"a template behind that":       {shop(t, "auto", true, gitops.PausedByPerson, 0), leave, leave, leave},
		"a status that came back":      {shop(t, "auto", false, gitops.Failed, 1), release, release, warn},
		"an emergency":                 {shop(t, "skip", true, gitops.Failed, 0), release, release, release},
		"opted out after a failure":    {shop(t, "", true, gitops.Failed, 0), leave, leave, leave},
		"opted out while idle":         {shop(t, "", true, gitops.Idle, 2), release, release, release},
	} {
		under := func(policy gitops.Policy) action { return decide(c.deployment, policy, now) }
		got := []action{under(gitops.Hold), under(gitops.Guard), under(gitops.NoPolicy)}
		assert.Equal(t, []action{c.hold, c.guard, c.withoutAny}, got, name)
	}
}

func TestOnlyANewTemplateGetsACanary(t *testing.T) {
	set := func(revision int, version string, pods int) string {
		return fmt.Sprintf(`{metadata: {name: %[2]s, creationTimestamp: "2030-01-0%[1]dT00:00:00Z", ownerReferences: [{uid: d, controller: true}],
			annotations: {deployment.kubernetes.io/revision: "%[1]d"}}, spec: {replicas: %[3]d, template: {spec: {hostname: %[2]s}}}},`,
			revision, version, pods)
	}
	for name, c := range map[string]struct {
		sets   string
		want   action
		stable string
	}{
		"a new template":                  {set(1, "v1", 2), start, "v1"},
		"a return to the running one":     {set(1, "v1", 0) + set(2, "v2", 2), release, "v2"},
		"a return to an earlier one":      {set(2, "v1", 2) + set(3, "v2", 0), start, "v1"},
		"one that came in a promotion":    {set(1, "v0", 1) + set(2, "v1", 2), start, "v1"},
		"a return during a promotion":     {set(1, "v2", 1) + set(2, "v3", 2), release, "v3"},
		"one whose promotion was stopped": {set(1, "v1", 1) + set(2, "v2", 2), start, "v1"},
		"scaled to zero":                  {set(1, "v1", 0), await, ""},
	} {
		deployment, sets := shop(t, "auto", true, gitops.Waiting, 0), fixture.Parse[[]appsv1.ReplicaSet](t, "["+c.sets+"]")
		assert.Equal(t, c.want, decideHeld(deployment, sets, gitops.Hold), name)
		if c.stable != "" {
			assert.Equal(t, c.stable, gitops.RunningSet(deployment, sets).Name, name)
		}
	}
	restarted := shop(t, "auto", true, gitops.Waiting, 0)
	restarted.Spec.Template.Annotations = map[string]string{template.RestartedAt: "now"}
	assert.Equal(t, release, decideHeld(restarted, fixture.Parse[[]appsv1.ReplicaSet](t, "["+set(1, "v2", 2)+"]"), gitops.Guard))
}

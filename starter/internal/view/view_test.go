package view

import (
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/lipgloss"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.Local)

func holding() spec.Status {
	minute := spec.Duration(time.Minute)
	return spec.Status{
		Namespace: "prod", Deployment: "shop", Cluster: "k8s.test", User: "ci", Outcome: spec.Running, Reason: "holding", StartedAt: noon,
		Phase: spec.PhaseHolding, Until: noon.Add(15 * time.Second),
		Changes: []spec.Change{{Field: "containers[shop].image", From: "shop:v1", To: "shop:v2"}},
		Pods:    spec.Pods{Stable: spec.PodCount{Ready: 4, Desired: 4}, Canary: spec.PodCount{Ready: 3, Desired: 4}, Share: 42.9},
		Steps: []spec.StepStatus{
			{Weight: 10, Share: 20, CanaryPods: 1, StablePods: 4, Hold: minute, State: spec.StepPassed},
			{Weight: 50, Share: 50, CanaryPods: 4, StablePods: 4, Hold: minute, State: spec.StepRunning},
		},
		Events: []spec.Event{{Number: 1, Time: noon, Text: "Started"}},
	}
}

func TestReportShowsTheRealShareAndTimeLeft(t *testing.T) {
	var out strings.Builder
	require.NoError(t, Report(&out, holding(), noon))
	assert.Equal(t, `shop in namespace prod on k8s.test, as ci
  ~ containers[shop].image: shop:v1 → shop:v2

    step  weight  real share  canary  stable  hold
  ✔ 1       10 %        20 %       1       4  1m      passed
  ● 2       50 %      42.9 %       3       4  1m      ███████████████░░░░░

  stable  ●●●● 4 of 4 pods ready
  canary  ●●●○ 3 of 4 pods ready, 42.9 % of traffic

Running: holding
`, out.String())
}

func TestBlockedRolloutSaysWhyWhateverHasHappenedSince(t *testing.T) {
	status := holding()
	status.Phase = spec.PhaseBlocked
	status.Events = []spec.Event{
		{Phase: spec.PhaseBlocked, Text: "An alert is firing"}, {Phase: spec.PhaseBlocked, Text: "Releases are frozen"}, {Text: "Resumed"},
	}

	assert.Equal(t, "Releases are frozen", Doing(status, noon))
	status.Paused = true
	assert.Equal(t, "Releases are frozen, and then paused", Doing(status, noon))
}

func TestVerdictSaysWhyAndWhatNext(t *testing.T) {
	status := holding()
	status.Outcome, status.Reason, status.EndedAt = spec.Failed, "it crashed", noon.Add(400*time.Millisecond)
	status.Details, status.Next = []string{"panic: no config"}, []string{"Fix it"}
	var out strings.Builder
	require.NoError(t, Verdict(&out, status))
	assert.Equal(t, "Failed and rolled back in 1s: it crashed\n  │ panic: no config\nNext: Fix it\n", out.String())
}

func TestPipeGetsEachEventOnce(t *testing.T) {
	var out strings.Builder
	progress, status := NewProgress(&out), holding()
	status.Changes, status.Warnings = nil, []string{"careful"}

	progress.Show(status)
	status.Events = append(status.Events, spec.Event{Number: 2, Time: noon, Text: "Passed"})
	progress.Show(status)
	progress.Close()

	assert.Equal(t, "Warning: careful\n12:00:00 Started\n12:00:00 Passed\n", out.String())
}

func TestLiveViewFitsASmallTerminalAndIsErased(t *testing.T) {
	var out strings.Builder
	progress := NewProgress(&out)
	progress.size = func() (int, int, error) { return 30, 6, nil }
	progress.Show(holding())
	out.Reset()

	progress.Show(holding())

	view, erased := strings.CutPrefix(out.String(), "\r\x1b[5A\x1b[J")
	assert.True(t, erased)
	assert.Equal(t, 5, strings.Count(view, "\n"))
	assert.Less(t, lipgloss.Width(view), 30)
}

func TestLongLineIsBrokenBetweenWordsAndLosesNothing(t *testing.T) {
	line := "  ✔ latency  canary takes 0.04 ms on average, stable 0.08 ms; canary about 0.5 % slower than 10 ms (0 of 702); enough to promote"

	lines := wrap(line, 80)

	assert.Equal(t, []string{
		"  ✔ latency  canary takes 0.04 ms on average, stable 0.08 ms; canary about",
		"    0.5 % slower than 10 ms (0 of 702); enough to promote",
	}, lines)
	assert.Equal(t, []string{line}, wrap(line, 0))
}

func TestLogOfAReleaseHasEachNewLineOfItsRollouts(t *testing.T) {
	var out strings.Builder
	progress := NewLog(&out)

	for _, said := range []string{"Step 1 of 2: holding", "Step 1 of 2: holding", "Step 2 of 2: holding"} {
		progress.Show(spec.Status{Release: "friday", Targets: []spec.TargetStatus{{Deployment: "shop", Outcome: spec.Running, Reason: said}}})
	}

	assert.Equal(t, 2, strings.Count(out.String(), "shop: Step"))
}

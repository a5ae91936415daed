package checks

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/mask"
	"github.com/serin-rollouts/serin/internal/podlogs"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	failuresShown, maxRoute = 5, 100
	// With more than maxRoutes, routes are not told apart: the library puts each raw path into a label, and masking all would be slow.
	maxRoutes = 200
)

var witnessOrder = []spec.Witness{
	spec.WitnessMetrics, spec.WitnessGateway, spec.WitnessLogs, spec.WitnessMissingRequests, spec.WitnessCPU, spec.WitnessMemory,
}

// failuresSeenBy returns the canary's commonest failures in a witness's evidence.
func (s *State) failuresSeenBy(witness spec.Witness) []spec.FailedRequests {
	if i := slices.IndexFunc(s.Evidence, func(e spec.Evidence) bool { return e.Witness == witness }); i >= 0 {
		return s.Evidence[i].Failures
	}
	return nil
}

// setEvidence replaces the witness's earlier evidence.
func (s *State) setEvidence(evidence spec.Evidence) {
	all := append(slices.DeleteFunc(s.Evidence, func(e spec.Evidence) bool { return e.Witness == evidence.Witness }), evidence)
	slices.SortFunc(all, func(a, b spec.Evidence) int {
		return slices.Index(witnessOrder, a.Witness) - slices.Index(witnessOrder, b.Witness)
	})
	s.Evidence = all
}

// setCountedEvidence keeps the earlier failures if there are none now, since the pod that counted them may have gone.
func (s *State) setCountedEvidence(witness spec.Witness, source string, traffic *judge.Traffic, failures []spec.FailedRequests) {
	if len(failures) == 0 {
		failures = s.failuresSeenBy(witness)
	}
	canary, stable := seenIn(traffic)
	if canary.Requests+stable.Requests == 0 {
		return
	}
	summary := "canary " + describeSeen(canary) + "; stable " + describeSeen(stable)
	s.setEvidence(spec.Evidence{Witness: witness, Source: source, Summary: summary, Canary: canary, Stable: stable, Failures: failures})
}

func seenIn(t *judge.Traffic) (canary, stable spec.Seen) {
	side := func(errors, clientErrors judge.Tally, timing judge.Timing) spec.Seen {
		meanMillis := math.Round(timing.Mean()*1e6) / 1e3
		return spec.Seen{Requests: errors.Requests, Errors: errors.Bad, ClientErrors: clientErrors.Bad, MeanMillis: meanMillis}
	}
	errors, clientErrors, timings := t.Errors.Total, t.ClientErrors.All.Total, t.Mean.Total
	return side(errors.Canary, clientErrors.Canary, timings.Canary), side(errors.Stable, clientErrors.Stable, timings.Stable)
}

func describeSeen(seen spec.Seen) string {
	text := count(seen.Requests, "request") + ", " + count(seen.Errors, "error")
	if seen.ClientErrors > 0 {
		text += ", " + count(seen.ClientErrors, "client error")
	}
	if seen.MeanMillis > 0 {
		text += ", " + millis(seen.MeanMillis/1e3) + " on average"
	}
	return text
}

// millis gives "235 ms", or "0.4 ms".
func millis(seconds float64) string {
	if inMillis := seconds * 1e3; inMillis < 10 {
		return fmt.Sprintf("%.2g ms", math.Round(inMillis*100)/100)
	}
	return words.Number(int64(math.Round(seconds*1e3))) + " ms"
}

// commonest returns the few most frequent failures. It masks them, since a pod can put anything into a label.
func commonest(raw []spec.FailedRequests, redact func(string) string) (failures []spec.FailedRequests) {
	for _, failure := range raw {
		if len(raw) > maxRoutes {
			failure.Route = ""
		}
		failures = podlogs.AddFailure(failures, failure)
	}
	raw, failures = largest(failures, maxRoutes), nil
	for _, failure := range raw {
		failure.Status = words.Line(mask.Secrets(redact(failure.Status)), maxRoute)
		failure.Route = words.Line(mask.Path(redact(failure.Route)), maxRoute)
		failures = podlogs.AddFailure(failures, failure)
	}
	return largest(failures, failuresShown)
}

func largest(failures []spec.FailedRequests, most int) []spec.FailedRequests {
	slices.SortFunc(failures, func(a, b spec.FailedRequests) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Status, b.Status), cmp.Compare(a.Route, b.Route))
	})
	return firstN(failures, most)
}

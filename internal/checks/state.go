package checks

import (
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// State is all that the checks remember. It is handed from one activity to the next, and kept in heartbeats.
type State struct {
	Checks   []spec.CheckStatus `json:"checks"`
	Evidence []spec.Evidence    `json:"evidence,omitempty"`
	Warnings []string           `json:"warnings,omitempty"`
	// Verdict is set when the checks end the rollout.
	Verdict *verdict.Verdict `json:"verdict,omitempty"`

	Step      int       `json:"step"`
	Round     int       `json:"round,omitempty"`
	StepBegan time.Time `json:"stepBegan,omitzero"`
	// Traffic is the primary source's.
	Traffic judge.Traffic `json:"traffic,omitzero"`
	// These have an item for each check of the plan: its bad answers in a row, how long its source has been failing, and all else.
	Failures   []int32         `json:"strikes"`
	FailingFor []time.Duration `json:"blind"`
	Memory     []Memory        `json:"memory,omitempty"`
	// Waited is how long this step has waited for its checks since its hold.
	Waited time.Duration `json:"waited,omitempty"`
	// ServingSince is when the canary first had a ready pod.
	ServingSince time.Time `json:"servingSince,omitzero"`
	// ReleasedAt is the canary's ServingSince, in a bake.
	ReleasedAt time.Time `json:"releasedAt,omitzero"`
	// StablePerSecond is the requests of all of stable's pods. It is nil until they have been measured.
	StablePerSecond *float64 `json:"stablePerSecond,omitempty"`
	// PodReads are the latest, so that the next activity keeps to the same limit.
	PodReads podReads `json:"podReads,omitempty"`
}

// Memory is what one check keeps.
type Memory struct {
	// InDoubt is set while a pending check has seen something bad. Waived is set while a check has no data and needs none.
	InDoubt bool `json:"inDoubt,omitempty"`
	Waived  bool `json:"waived,omitempty"`
	// NextQuery is when Prometheus or Datadog may be asked again. Of the checks that share a query, the first keeps it.
	NextQuery time.Time `json:"nextQuery,omitzero"`
	// Traffic is for a source that counts requests and is not the primary one.
	Traffic *judge.Traffic `json:"traffic,omitempty"`
	Logs    *logsMemory    `json:"logs,omitempty"`
	Gauge   judge.Gauge    `json:"gauge,omitzero"`
	// EarlyAlerts are the IDs of those that began before the canary served, and have not ended.
	EarlyAlerts []string `json:"earlyAlerts,omitempty"`
	// Past is what a pod used before the promotion, for a bake.
	Past *pastUsage `json:"past,omitempty"`
}

// NewState is the state before the first poll. Workflows pass it to activities, so it must stay the same for a stored plan.
func NewState(plan Plan) State {
	state := State{Failures: make([]int32, len(plan.Checks)), FailingFor: make([]time.Duration, len(plan.Checks))}
	for _, check := range plan.Checks {
		state.Checks = append(state.Checks, Pending(check.Check))
	}
	return state
}

// Pending is the status of a check that has had no reading yet.
func Pending(check spec.Check) spec.CheckStatus {
	return spec.CheckStatus{Name: check.Name, Kind: check.Kind(), Advisory: check.Advisory, State: spec.CheckPending, Summary: "not read yet"}
}

// advance brings the state to the goal's step.
func (s *State) advance(plan Plan, goal Goal) {
	for _, check := range plan.Checks[len(s.Memory):] {
		var memory Memory
		if check.Logs != nil {
			memory.Logs = &logsMemory{}
		}
		if (check.Logs != nil && plan.Logs.AccessContainer != "" || check.Gateway != nil) && check.source() != plan.primary() {
			memory.Traffic = &judge.Traffic{}
		}
		s.Memory = append(s.Memory, memory)
	}
	for ; s.Step < goal.Step; s.Step++ {
		s.Waited = 0
		s.eachTraffic((*judge.Traffic).NextStep)
		if index := plan.indexOf(spec.CheckLogs); index >= 0 {
			s.Memory[index].Logs.NextStep()
		}
	}
	if s.Round != goal.Round {
		s.Round, s.Waited = goal.Round, 0
		s.eachTraffic((*judge.Traffic).RestartStep)
	}
}

// Headline changes when a check's state does, when there is a new warning, and whenever the canary's requests have quadrupled.
func (s *State) Headline() string {
	text := fmt.Sprint(len(s.Warnings), bits.Len64(uint64(s.Traffic.Errors.Total.Canary.Requests))/2)
	for _, check := range s.Checks {
		text += " " + string(check.State)
	}
	return text
}

func (s *State) warn(warning string) {
	if !slices.Contains(s.Warnings, warning) {
		s.Warnings = append(s.Warnings, warning)
	}
}

func (s *State) eachTraffic(do func(*judge.Traffic)) {
	do(&s.Traffic)
	for _, memory := range s.Memory {
		if memory.Traffic != nil {
			do(memory.Traffic)
		}
	}
}

// A result is one check with its part of the state. A failure is final.
type result struct {
	check    Check
	status   *spec.CheckStatus
	failures *int32
	memory   *Memory
}

func (r result) failed() bool { return r.status.State == spec.CheckFailed }

// mayLackData reports whether the check has too little data, and lets the step end all the same.
func (r result) mayLackData() bool {
	return r.status.State == spec.CheckNoData && (r.check.NoData == spec.NoDataPass || r.memory.Waived)
}

func (r result) set(state spec.CheckState, summary string) {
	if !r.failed() {
		r.status.State, r.status.Summary, r.memory.InDoubt, r.memory.Waived = state, summary, false, false
	}
}

func (r result) fail(summary string) { r.set(spec.CheckFailed, summary) }

func (r result) pass(summary string) {
	*r.failures = 0
	r.set(spec.CheckPassing, summary)
}

// doubt holds the step back, even with --checks health or after `serin promote`.
func (r result) doubt(summary string) {
	r.set(spec.CheckPending, summary)
	r.memory.InDoubt = true
}

// waive is for a check that has nothing to judge by, and needs nothing.
func (r result) waive(summary string) {
	r.set(spec.CheckNoData, summary)
	r.memory.Waived = true
}

// badAnswer counts a bad answer, and fails the check once there are enough in a row.
func (r result) badAnswer(polling spec.Polling, summary string) {
	*r.failures++
	if *r.failures < *polling.Failures {
		r.doubt(summary + "; asking again")
		return
	}
	r.fail(summary)
}

package spec

import (
	"slices"
	"time"
)

// Status is the state of a rollout: the answer to the status query while it
// runs, the workflow's result when it ends, and what -o json prints.
type Status struct {
	ID         string `json:"id"`
	Namespace  string `json:"namespace"`
	Deployment string `json:"deployment"`
	// Release and Targets are set for a release, whose Deployment is release/NAME.
	Release string         `json:"release,omitempty"`
	Targets []TargetStatus `json:"targets,omitempty"`

	// Change says in a few words what is released.
	Change string `json:"change,omitempty"`

	Outcome Outcome `json:"outcome"`
	Cause   Cause   `json:"cause"`
	Reason  string  `json:"reason"`
	// Details back the reason up: each problem of a refusal, or a crashed container's last log lines.
	Details []string `json:"details,omitempty"`
	// Leftovers are what a rollout that needs attention left in the cluster.
	Leftovers []string `json:"leftovers,omitempty"`
	// Next says what to do now.
	Next     []string      `json:"next,omitempty"`
	Warnings []string      `json:"warnings"`
	Steps    []StepStatus  `json:"steps"`
	Checks   []CheckStatus `json:"checks,omitempty"`
	// Evidence has an entry for each witness that had data.
	Evidence []Evidence `json:"evidence,omitempty"`

	Cluster string      `json:"cluster,omitempty"`
	User    string      `json:"user,omitempty"`
	Traffic TrafficMode `json:"traffic,omitempty"`
	Promote PromoteMode `json:"promote,omitempty"`
	Changes []Change    `json:"changes,omitempty"`
	// Promotion is set once stable has all of its pods on the new template.
	Promotion Promotion `json:"promotion,omitzero"`
	// Bake is set from the promotion on, if the rollout has one.
	Bake Bake `json:"bake,omitzero"`
	// NotApplied is what else in the input differs from the cluster.
	NotApplied []Unapplied `json:"notApplied,omitempty"`
	// Objects says what would become of each object of the input. Only a dry run has it.
	Objects []SortedObject `json:"objects,omitempty"`
	// Notes say how the canary gets traffic, is sized and is judged.
	Notes []string `json:"notes,omitempty"`

	Phase  Phase `json:"phase,omitempty"`
	Paused bool  `json:"paused,omitempty"`
	// Until is when the phase's hold or deadline ends.
	Until time.Time `json:"until,omitzero"`
	// Gate is set while it waits for an approval.
	Gate      Gate       `json:"gate,omitzero"`
	Pods      Pods       `json:"pods,omitzero"`
	Approvals []Approved `json:"approvals,omitempty"`
	// Series is both sides' traffic over time. Of the commands, only report prints it.
	Series []Point `json:"series,omitempty"`
	// Events are the most recent ones.
	Events    []Event   `json:"events,omitempty"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
}

// Bake is the time after a promotion in which the pods are judged against their past.
type Bake struct {
	// WorkflowID names the workflow that goes on from the rollout. Its result is the final status.
	WorkflowID string    `json:"workflowId"`
	Duration   Duration  `json:"duration"`
	Until      time.Time `json:"until"`
	// Checks are the bake's. Those of the Status are the canary's.
	Checks []CheckStatus `json:"checks,omitempty"`
	// Undone is set once the bake has taken the release back.
	Undone bool `json:"undone,omitempty"`
}

// SkippedSteps reports whether someone cut the steps short with promote.
func (s Status) SkippedSteps() bool {
	return slices.ContainsFunc(s.Steps, func(step StepStatus) bool { return step.State == StepSkipped })
}

// Phase is what a rollout is doing.
type Phase string

// IsHeldBack reports whether the rollout waits for its start time, or for a freeze or an alert to end.
func (p Phase) IsHeldBack() bool { return p == PhaseScheduled || p == PhaseBlocked }

// The phases.
const (
	PhasePlanning         Phase = "planning"
	PhaseScheduled        Phase = "scheduled"
	PhaseBlocked          Phase = "blocked"
	PhaseStarting         Phase = "starting"
	PhaseRunningHooks     Phase = "running-hooks"
	PhaseAwaitingReady    Phase = "awaiting-ready"
	PhaseShifting         Phase = "shifting-traffic"
	PhaseTrickling        Phase = "trickling"
	PhaseHolding          Phase = "holding"
	PhaseAwaitingEvidence Phase = "awaiting-evidence"
	PhasePaused           Phase = "paused"
	PhaseAwaitingApproval Phase = "awaiting-approval"
	PhaseAwaitingExternal Phase = "awaiting-external"
	PhaseAwaitingWave     Phase = "awaiting-wave"
	PhasePromoting        Phase = "promoting"
	PhaseBaking           Phase = "baking"
	PhaseRollingBack      Phase = "rolling-back"
	PhaseCleaningUp       Phase = "cleaning-up"
	PhaseEnded            Phase = "ended"
)

// StepStatus is one step, as planned or as it went.
type StepStatus struct {
	Weight Percent `json:"weight"`
	// Header is the name of the one that the step matches.
	Header string `json:"header,omitempty"`
	// Share is the percentage of requests that the route or the pod counts really give.
	Share      float64   `json:"share"`
	CanaryPods int32     `json:"canaryPods"`
	StablePods int32     `json:"stablePods"`
	Hold       Duration  `json:"hold"`
	Approval   bool      `json:"approval,omitempty"`
	State      StepState `json:"state"`
}

// StepState is how far a step got.
type StepState string

// The states of a step.
const (
	StepPending StepState = "pending"
	StepRunning StepState = "running"
	StepPassed  StepState = "passed"
	StepSkipped StepState = "skipped"
	// StepStopped was running when the rollout failed or was stopped.
	StepStopped StepState = "stopped"
)

// CheckStatus is what a check has seen so far.
type CheckStatus struct {
	Name     string     `json:"name"`
	Kind     CheckKind  `json:"kind"`
	State    CheckState `json:"state"`
	Advisory bool       `json:"advisory,omitempty"`
	// Summary gives the numbers, and the reason for the state, in words.
	Summary string `json:"summary"`
	// Canary and Stable are set for the checks that count requests.
	Canary *Requests `json:"canary,omitempty"`
	Stable *Requests `json:"stable,omitempty"`
	// Query is as it was last sent. Value is text, since JSON has no NaN or infinity.
	Query string `json:"query,omitempty"`
	Value string `json:"value,omitempty"`
	Limit string `json:"limit,omitempty"`
}

// Requests counts one side's, and those of them that failed or were slow.
type Requests struct {
	Total int64 `json:"total"`
	Bad   int64 `json:"bad"`
}

// CheckState is how a check stands.
type CheckState string

// The states of a check.
const (
	// CheckPending has not looked yet, or is looking again at something bad.
	CheckPending CheckState = "pending"
	// CheckNoData has looked, and found too little for this step.
	CheckNoData      CheckState = "no-data"
	CheckSourceError CheckState = "source-error"
	CheckPassing     CheckState = "passing"
	CheckFailed      CheckState = "failed"
)

// Pods counts both sides at one moment.
type Pods struct {
	Stable PodCount `json:"stable"`
	Canary PodCount `json:"canary"`
	// Share is the percentage of requests that the ready canary pods get.
	Share float64 `json:"share"`
}

// PodCount counts one side.
type PodCount struct {
	Ready   int32 `json:"ready"`
	Desired int32 `json:"desired"`
	// Updated is how many of stable's pods have its newest template.
	Updated int32 `json:"updated,omitempty"`
}

// Change is one difference between stable's pod template and the new one.
// From or To is empty for an added or a removed field. Env values are hidden.
type Change struct {
	Field string `json:"field"`
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
}

// Unapplied is a document of the input that Serin leaves to the team's own tool.
type Unapplied struct {
	Object
	// State is "new", "differs", or why it could not be compared.
	State  string   `json:"state"`
	Fields []string `json:"fields,omitempty"`
	// ReplacesPods is set for another workload whose pod template differs.
	ReplacesPods bool `json:"replacesPods,omitempty"`
}

// SortedObject is an object of the input, and what the rollout does with it.
type SortedObject struct {
	Object
	Fate Fate `json:"fate"`
}

// Fate is what a rollout does with an object of its input.
type Fate string

// The fates.
const (
	FateTested    Fate = "tested"
	FateCreated   Fate = "created"
	FateLeft      Fate = "left"
	FateUnchanged Fate = "unchanged"
)

// Event is one line of a rollout's log. Numbers count up from 1.
type Event struct {
	Number int       `json:"number"`
	Time   time.Time `json:"time"`
	Text   string    `json:"text"`
	// Phase is set if the event begins one.
	Phase Phase `json:"phase,omitempty"`
	// Pods are as Serin had last counted them.
	Pods Pods `json:"pods,omitzero"`
}

// Gate is one wait for an approval, such as that of "step 2" or "the promotion".
type Gate struct {
	Name string `json:"name"`
	// Until is when it times out. It tells a gate from an earlier one of the same name.
	Until time.Time `json:"until"`
}

// Is reports whether the two are the same wait.
func (g Gate) Is(other Gate) bool { return g.Name == other.Name && g.Until.Equal(other.Until) }

// Approved is one approval, or one use of --force to pass a freeze or an alert. By is what the caller said, and is not checked.
type Approved struct {
	Gate string    `json:"gate"`
	By   string    `json:"by"`
	Time time.Time `json:"time"`
}

// Point is the requests from its time until the next point's.
type Point struct {
	Time   time.Time `json:"time"`
	Canary Served    `json:"canary,omitzero"`
	Stable Served    `json:"stable,omitzero"`
}

// Served is those of one side, in the pods that were read.
type Served struct {
	Requests int64 `json:"requests"`
	Errors   int64 `json:"errors,omitempty"`
	// P95 is the bucket bound next above the 95th percentile, in seconds.
	P95 float64 `json:"p95,omitempty"`
}

// Summary is one rollout or scaling in a list.
type Summary struct {
	ID         string  `json:"id"`
	Cluster    string  `json:"cluster"`
	Namespace  string  `json:"namespace"`
	Deployment string  `json:"deployment"`
	Change     string  `json:"change"`
	Outcome    Outcome `json:"outcome"`
	Cause      Cause   `json:"cause"`
	// Phase is set for a rollout that is running.
	Phase     Phase     `json:"phase,omitempty"`
	StartedAt time.Time `json:"startedAt"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
}

// Summary is its line in a list.
func (s Status) Summary() Summary {
	summary := Summary{
		ID: s.ID, Cluster: s.Cluster, Namespace: s.Namespace, Deployment: s.Deployment, Change: s.Change,
		Outcome: s.Outcome, Cause: s.Cause, StartedAt: s.StartedAt, EndedAt: s.EndedAt,
	}
	if s.Outcome == Running {
		summary.Phase = s.Phase
	}
	return summary
}

package lock

import (
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/serin-rollouts/serin/spec"
)

// The annotations by which people on other machines follow and steer a rollout. No clean-up needs them.
const (
	// ProgressKey holds a Progress as JSON.
	ProgressKey = "serin.dev/progress"
	// ControlKey holds a Control as JSON, until its sender has read the answer.
	ControlKey = "serin.dev/control"
)

// Progress is the part of a rollout's status that anyone who may read its Lease gets to see.
type Progress struct {
	Phase     spec.Phase        `json:"phase"`
	Paused    bool              `json:"paused,omitempty"`
	Until     time.Time         `json:"until,omitzero"`
	Gate      spec.Gate         `json:"gate,omitzero"`
	Promote   spec.PromoteMode  `json:"promote"`
	Steps     []spec.StepStatus `json:"steps,omitempty"`
	Approvals []spec.Approved   `json:"approvals,omitempty"`
	Events    []spec.Event      `json:"events,omitempty"`
	Answer    Answer            `json:"answer,omitzero"`
}

// Control is an approve, promote, pause or resume from another machine.
type Control struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	By   string `json:"by"`
	// Gate is the one that the sender saw. An approval passes no other.
	Gate spec.Gate `json:"gate,omitzero"`
	// Expires keeps a worker that comes back from obeying a sender who has long given up.
	Expires time.Time `json:"expires"`
}

// Answer says what became of the Control with that ID. With no Objection it was applied.
type Answer struct {
	ID        string `json:"id"`
	Objection string `json:"objection,omitempty"`
}

// IsZero accepts nil, since a workflow passes a pointer to its next run.
func (a *Answer) IsZero() bool { return a == nil || a.ID == "" }

// ProgressOf is zero until the rollout has shared any. One that an earlier Serin began never does.
func ProgressOf(lease *coordinationv1.Lease) Progress {
	return annotation[Progress](lease, ProgressKey)
}

// WaitingControl is zero if there is none, or it has expired.
func WaitingControl(lease *coordinationv1.Lease, now time.Time) Control {
	if control := annotation[Control](lease, ControlKey); now.Before(control.Expires) {
		return control
	}
	return Control{}
}

// annotation ignores damaged JSON, since the next write replaces it.
func annotation[T Progress | Control](lease *coordinationv1.Lease, key string) (none T) {
	var value T
	if err := json.Unmarshal([]byte(lease.Annotations[key]), &value); err != nil {
		return none
	}
	return value
}

// ProgressOn is the progress as it is stored. The Lease may be nil.
func ProgressOn(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return lease.Annotations[ProgressKey]
}

// Package verdict carries the reason why a rollout ends, from wherever it is found to the result.
package verdict

import (
	"fmt"

	"github.com/serin-rollouts/serin/spec"
)

// Verdict is an outcome with its reason. As an error, it ends the rollout.
type Verdict struct {
	Outcome spec.Outcome `json:"outcome"`
	Cause   spec.Cause   `json:"cause"`
	Reason  string       `json:"reason"`
	Details []string     `json:"details,omitempty"`
	// Advice is set where the usual one for the cause would mislead.
	Advice string `json:"advice,omitempty"`
}

func (v *Verdict) Error() string { return v.Reason }

// Err returns v as an error that is nil when v is.
func (v *Verdict) Err() error {
	if v == nil {
		return nil
	}
	return v
}

// New formats a verdict.
func New(outcome spec.Outcome, cause spec.Cause, format string, args ...any) *Verdict {
	return &Verdict{Outcome: outcome, Cause: cause, Reason: fmt.Sprintf(format, args...)}
}

// Refusal reports all problems at once. It is nil when there are none.
func Refusal(cause spec.Cause, problems ...string) *Verdict {
	switch len(problems) {
	case 0:
		return nil
	case 1:
		return New(spec.Refused, cause, "%s", problems[0])
	}
	refusal := New(spec.Refused, cause, "%d problems", len(problems))
	refusal.Details = problems
	return refusal
}

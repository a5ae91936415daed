package spec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// maxReleaseTargets keeps a release's history and status well within Temporal's limits.
const maxReleaseTargets = 500

// ReleaseRequest is the input of the Release workflow.
type ReleaseRequest struct {
	Name string `json:"name"`
	Release
	// DryRun only plans every target.
	DryRun bool `json:"dryRun,omitempty"`
}

// Release is several rollouts, in waves. It is the spec of a Release file.
type Release struct {
	OnFailure OnFailure `json:"onFailure,omitempty"`
	// MaxParallel limits how many canaries of a wave run together.
	MaxParallel int32 `json:"maxParallel,omitempty"`
	// Rollout has the fields that a target does not set itself.
	Rollout Rollout `json:"rollout,omitzero"`
	Waves   []Wave  `json:"waves"`
}

// OnFailure says what becomes of the earlier waves when one is rolled back.
type OnFailure string

// The choices.
const (
	OnFailureStop OnFailure = "stop"
	OnFailureUndo OnFailure = "undo"
)

// Wave is rollouts that succeed or fail together.
type Wave struct {
	// Approval comes before the wave, and Hold after it.
	Approval *Approval `json:"approval,omitempty" manifest:"bare"`
	Hold     Duration  `json:"hold,omitempty"`
	// MaxParallel overrides the release's.
	MaxParallel int32        `json:"maxParallel,omitempty"`
	Targets     []WaveTarget `json:"targets"`
}

// WaveTarget is one Deployment of a wave.
type WaveTarget struct {
	// Context is one of the caller's kubeconfig, and Cluster the name that shared workers were given.
	Context    string `json:"context,omitempty"`
	Cluster    string `json:"cluster,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Deployment string `json:"deployment"`
	Rollout
	// Force can be false where the release's is true.
	Force *bool `json:"force,omitempty"`
}

// Promotion has digests of stable's pod template, before and after.
type Promotion struct {
	From string `json:"from"`
	To   string `json:"to"`
	// SavedConfigs is set if the old content of the ConfigMaps that it wrote is kept for an undo.
	SavedConfigs bool `json:"savedConfigs,omitempty"`
}

// TargetStatus is how one rollout of a release stands. One that has not been started is planned.
type TargetStatus struct {
	// Wave counts from 1.
	Wave       int     `json:"wave"`
	Context    string  `json:"context,omitempty"`
	Cluster    string  `json:"cluster"`
	Namespace  string  `json:"namespace"`
	Deployment string  `json:"deployment"`
	Change     string  `json:"change"`
	ID         string  `json:"id,omitempty"`
	Outcome    Outcome `json:"outcome"`
	Cause      Cause   `json:"cause"`
	Reason     string  `json:"reason"`
	// Phase and Share are set while it runs.
	Phase   Phase     `json:"phase,omitempty"`
	Share   float64   `json:"share,omitempty"`
	EndedAt time.Time `json:"endedAt,omitzero"`
}

// String names the target for people.
func (t TargetStatus) String() string {
	return strings.TrimSuffix(t.Namespace+"/"+t.Deployment+" on "+cmp.Or(t.Context, t.Cluster), " on ")
}

// Request is the target's rollout. Each field that the target sets replaces the release's whole, but it can only add to the freezes.
func (r Release) Request(target WaveTarget) (Request, error) {
	request := Request{Namespace: target.Namespace, Deployment: target.Deployment}
	var fields, own map[string]json.RawMessage
	err := errors.Join(recode(r.Rollout, &fields), recode(target.Rollout, &own))
	if err != nil {
		return request, err
	}
	maps.Copy(fields, own)
	err = recode(fields, &request.Rollout)
	if len(target.Freezes) > 0 {
		request.Freezes = slices.Concat(r.Rollout.Freezes, target.Freezes)
	}
	if target.Force != nil {
		request.Force = *target.Force
	}
	return request, err
}

func recode[From, To any](from From, to *To) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

// Problems lists what is wrong with the release itself. Each target's Request has its own.
func (r ReleaseRequest) Problems() []string {
	var found problems
	found.unless(len(validation.IsDNS1123Subdomain(r.Name)) == 0,
		fmt.Sprintf("%q is not a release's name: set metadata.name, with lower-case letters, digits, '-' and '.'", r.Name))
	found.unless(r.OnFailure == "" || r.OnFailure == OnFailureStop || r.OnFailure == OnFailureUndo,
		fmt.Sprintf("onFailure %q is not known: use stop or undo", r.OnFailure))
	found.unless(len(r.Waves) > 0, "there are no waves: give at least one, with targets")
	targets := 0
	for i, wave := range r.Waves {
		targets += len(wave.Targets)
		found.unless(min(r.MaxParallel, wave.MaxParallel) >= 0, "maxParallel is negative: leave it out for no limit")
		found.unless(len(wave.Targets) > 0, fmt.Sprintf("wave %d has no targets: give it some, or put its hold or approval on another", i+1))
		found.unless(wave.Hold >= 0, fmt.Sprintf("the hold of wave %d is negative: give a duration such as 30m", i+1))
		found.unless(wave.Approval == nil || wave.Approval.Timeout == nil || *wave.Approval.Timeout > 0,
			fmt.Sprintf("the approval of wave %d has no time: give a timeout such as 8h", i+1))
	}
	found.unless(!r.promotesExternally(),
		"a release cannot wait for another tool to promote: use promote: never, or give each Deployment its own rollout")
	found.unless(targets <= maxReleaseTargets, fmt.Sprintf("there are %d targets: use at most %d in one release", targets, maxReleaseTargets))
	data, err := json.Marshal(r)
	found.unless(err == nil && len(data) <= maxRequestBytes,
		"the release is too large for Temporal: split it, or release images in place of whole templates")
	return found.texts()
}

func (r Release) promotesExternally() bool {
	return slices.ContainsFunc(r.Waves, func(wave Wave) bool {
		return slices.ContainsFunc(wave.Targets, func(target WaveTarget) bool {
			return strings.EqualFold(string(cmp.Or(target.Promote, r.Rollout.Promote)), string(PromoteExternal))
		})
	})
}

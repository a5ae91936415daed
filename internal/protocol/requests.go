package protocol

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

// Request is the input of Rollout and Plan: what a user writes, and what Serin adds. Other starters send only the first.
type Request struct {
	spec.Request
	Origin     Origin     `json:"origin,omitzero"`
	Connection Connection `json:"connection,omitzero"`
	Member     Membership `json:"member,omitzero"`
	// Continued is what one run of the workflow hands to the next.
	Continued json.RawMessage `json:"continued,omitempty"`
}

// WithDefaults fills in the user's part.
func (r Request) WithDefaults() Request {
	r.Request = r.Request.WithDefaults()
	return r
}

// Problems adds those that only the table of routers can tell.
func (r Request) Problems() []string {
	problems := r.Request.Problems()
	for _, name := range r.Traffic.RouteNames() {
		problem := fmt.Sprintf(spec.NotARouteName, name)
		if _, ok := route.ParseRef(name, "default"); !ok && !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	return problems
}

// CertainProblems leaves out those that settings in the cluster may mend, by naming a route or a Prometheus.
func (r Request) CertainProblems() []string {
	helped := r
	helped.Prometheus = cmp.Or(r.Prometheus, &spec.Prometheus{URL: "http://prometheus"})
	helped.Traffic.Mode = cmp.Or(r.Traffic.Mode, spec.TrafficRoute)
	remaining := helped.Problems()
	return slices.DeleteFunc(r.Problems(), func(problem string) bool { return !slices.Contains(remaining, problem) })
}

// Origin is what the serin command has learnt from the request's files, beyond the rollout itself.
type Origin struct {
	// Manifest is set when the template comes from a Deployment manifest.
	Manifest bool `json:"manifest,omitempty"`
	// Merge keeps what other field managers have added to the live template.
	Merge bool `json:"merge,omitempty"`
	// Create is the Deployment to create if it does not exist.
	Create *appsv1.Deployment `json:"create,omitempty"`
	// Warnings and NotApplied are passed on to the status.
	Warnings   []string         `json:"warnings,omitempty"`
	NotApplied []spec.Unapplied `json:"notApplied,omitempty"`
	// SameSecrets is set if the input has Secrets that the pods use, and the cluster has the same content in all of them.
	SameSecrets bool     `json:"sameSecrets,omitempty"`
	Delivery    Delivery `json:"delivery,omitzero"`
	Hooks       Hooks    `json:"hooks,omitzero"`
	// Siblings are the other Deployments that are released from the same input, and so test the same configuration.
	Siblings []string `json:"siblings,omitempty"`
	// Watched is the digest of the held template for which a watcher has started the rollout.
	Watched string `json:"watched,omitempty"`
}

// asked leaves out what depends on the cluster or on the moment, so that a repeated command has the same digest.
func (o Origin) asked() Origin {
	o.Warnings, o.NotApplied, o.SameSecrets, o.Delivery, o.Watched = nil, nil, false, Delivery{}, ""
	var jobs []Hook
	for _, hook := range o.Hooks.Jobs {
		jobs = append(jobs, Hook{Name: hook.Job.Name})
	}
	o.Hooks = Hooks{Jobs: jobs}
	return o
}

// Connection ties a request to a cluster without putting credentials in a history.
type Connection struct {
	// Key names the caller's saved connection on an embedded server.
	Key string `json:"key,omitempty"`
	// Lent is set if the key belongs to a release, a bake or the watcher, so that the rollout needs a copy of its own.
	Lent bool `json:"lent,omitempty"`
	// Server and Authority (a digest of its CA) name the cluster that the caller means.
	// A shared worker refuses the request if its cluster matches neither.
	Server    string `json:"server,omitempty"`
	Authority string `json:"authority,omitempty"`
	// Caller is who ran the command, by its own word.
	Caller string `json:"caller,omitempty"`
}

// Membership ties a rollout to the release that has started it.
type Membership struct {
	Release string `json:"release"`
	// Target is the rollout's index among the release's targets.
	Target int `json:"target"`
	// Where is the flag by which a command reaches the rollout's cluster, if it needs one.
	Where string `json:"where,omitempty"`
	// Undoes is the one promotion that an undo may take back.
	Undoes spec.Promotion `json:"undoes,omitzero"`
}

// Control is the optional payload of the approve, promote, pause, resume and abort signals.
type Control struct {
	By string `json:"by,omitempty"`
}

// ReleaseRequest is the input of Release.
type ReleaseRequest struct {
	spec.ReleaseRequest
	// Connections has one for each kubeconfig context that a target names.
	Connections map[string]Connection `json:"connections,omitempty"`
	// Origins has one for each target, in their order, if they come from manifests.
	Origins []Origin `json:"origins,omitempty"`
}

// ScaleRequest is the input of Scale.
type ScaleRequest struct {
	spec.ScaleRequest
	Connection Connection `json:"connection,omitzero"`
}

// SetHPARequest is the input of SetHPA.
type SetHPARequest struct {
	spec.SetHPARequest
	Connection Connection `json:"connection,omitzero"`
}

// DeleteHPARequest is the input of DeleteHPA.
type DeleteHPARequest struct {
	spec.DeleteHPARequest
	Connection Connection `json:"connection,omitzero"`
}

// CleanupRequest is the input of Cleanup.
type CleanupRequest struct {
	spec.CleanupRequest
	Connection Connection `json:"connection,omitzero"`
}

// UnmarshalJSON rejects unknown fields.
func (r *Request) UnmarshalJSON(data []byte) error {
	type fields Request
	return readStrictly(data, &struct {
		*fields
		// This hides the method of spec.Request, which would reject the fields that Serin adds.
		UnmarshalJSON struct{} `json:"-"`
	}{fields: (*fields)(r)})
}

// UnmarshalJSON rejects unknown fields.
func (r *ReleaseRequest) UnmarshalJSON(data []byte) error {
	type fields ReleaseRequest
	return readStrictly(data, (*fields)(r))
}

// UnmarshalJSON rejects unknown fields.
func (r *ScaleRequest) UnmarshalJSON(data []byte) error {
	type fields ScaleRequest
	return readStrictly(data, (*fields)(r))
}

// UnmarshalJSON rejects unknown fields.
func (r *SetHPARequest) UnmarshalJSON(data []byte) error {
	type fields SetHPARequest
	return readStrictly(data, (*fields)(r))
}

// UnmarshalJSON rejects unknown fields.
func (r *DeleteHPARequest) UnmarshalJSON(data []byte) error {
	type fields DeleteHPARequest
	return readStrictly(data, (*fields)(r))
}

// UnmarshalJSON rejects unknown fields.
func (r *CleanupRequest) UnmarshalJSON(data []byte) error {
	type fields CleanupRequest
	return readStrictly(data, (*fields)(r))
}

// readStrictly is for inputs that people type: a misspelt "dryRun" must not change anything.
func readStrictly[Fields any](data []byte, into *Fields) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("read the workflow's input: %w", err)
	}
	return nil
}

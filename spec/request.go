// Package spec holds what users write and what they get back: the request for
// a rollout, its file format, defaults and validation, and the resulting status.
package spec

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
)

// Request is the input of the Rollout workflow.
type Request struct {
	Namespace  string `json:"namespace,omitempty"`
	Deployment string `json:"deployment"`
	Rollout

	// Undo goes back to the last version that was not withdrawn, or to ToRevision, with no canary.
	Undo       bool  `json:"undo,omitempty"`
	ToRevision int64 `json:"toRevision,omitempty"`
	// Waiting releases the template that is held in a Deployment with the label serin.dev/canary.
	Waiting bool `json:"waiting,omitempty"`
}

// Rollout says what to release and how. It is the spec of a Rollout file.
type Rollout struct {
	// Image is for the only container, or the only one that runs that repository.
	Image string `json:"image,omitempty"`
	// Images maps container names, init containers included, to images.
	Images map[string]string `json:"images,omitempty"`
	// Env is set in the containers that get an image, or else in the only one.
	Env map[string]string `json:"env,omitempty"`
	// Template replaces the whole pod template, before images and env apply.
	Template *corev1.PodTemplateSpec `json:"template,omitempty"`
	// ConfigMaps that the template uses are tested and promoted with it.
	ConfigMaps []ConfigMap `json:"configMaps,omitempty"`

	Traffic     Traffic     `json:"traffic,omitzero"`
	Autoscaling Autoscaling `json:"autoscaling,omitzero"`
	// Replicas fixes the canary's size, so that it gets no HPA.
	Replicas *int32 `json:"replicas,omitempty"`
	// Canary gives its objects the names and labels that existing queries expect.
	Canary Canary `json:"canary,omitzero"`

	Steps []Step `json:"steps,omitempty"`
	// Ramp says whether the canary gets a trickle of requests before its first step. Empty means auto.
	Ramp RampMode `json:"ramp,omitempty"`
	// Hold is for the steps that have none of their own.
	Hold         *Duration   `json:"hold,omitempty"`
	ReadyTimeout *Duration   `json:"readyTimeout,omitempty"`
	Promote      PromoteMode `json:"promote,omitempty"`

	Judging

	// Notify tells webhooks of the start, of a wanted approval and of the verdict.
	Notify []Notification `json:"notify,omitempty"`

	// Bake is how long the promoted pods are judged against their past. If they go bad, the release is undone.
	Bake *Duration `json:"bake,omitempty"`

	// No rollout starts or is promoted during one of the Freezes, or outside all of the Windows.
	Freezes []Freeze `json:"freezes,omitempty"`
	Windows []Window `json:"windows,omitempty"`
	// WaitForWindow delays the start until that is allowed, where the rollout would else be refused.
	WaitForWindow bool `json:"waitForWindow,omitempty"`

	// At delays the start.
	At time.Time `json:"at,omitzero"`
	// Force turns the refusals that name it into warnings.
	Force bool `json:"force,omitempty"`
}

// HasChange reports whether it says what to release.
func (r Rollout) HasChange() bool {
	return r.Image != "" || len(r.Images) > 0 || len(r.Env) > 0 || r.Template != nil || len(r.ConfigMaps) > 0
}

// WithChangeOf releases what the other does, in this one's way.
func (r Rollout) WithChangeOf(other Rollout) Rollout {
	r.Image, r.Images, r.Env, r.Template, r.ConfigMaps = other.Image, other.Images, other.Env, other.Template, other.ConfigMaps
	return r
}

// ConfigMap is the content that one is to have. The other fields are for one that does not exist yet.
type ConfigMap struct {
	Name        string            `json:"name"`
	Data        map[string]string `json:"data,omitempty"`
	BinaryData  map[string][]byte `json:"binaryData,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Immutable   *bool             `json:"immutable,omitempty"`
}

// Canary names the canary's objects.
type Canary struct {
	// Name is that of its Deployment and its HPA.
	Name string `json:"name,omitempty"`
	// Services maps a Service of stable to the name of a copy for the canary alone, which is made with any traffic.
	Services map[string]string `json:"services,omitempty"`
	// Labels are added to its Deployment and its HPA, and PodLabels to its pods.
	Labels    map[string]string `json:"labels,omitempty"`
	PodLabels map[string]string `json:"podLabels,omitempty"`
}

// Traffic says how requests reach the canary.
type Traffic struct {
	Mode TrafficMode `json:"mode,omitempty"`
	// Route and Routes are each [KIND/][NAMESPACE/]NAME. Without them, route
	// traffic takes all routes in the namespace that send to the Deployment.
	Route  string   `json:"route,omitempty"`
	Routes []string `json:"routes,omitempty"`
	// Drain is how long the canary stays after it has left the routes.
	Drain *Duration `json:"drain,omitempty"`
}

// RouteNames lists Route and Routes together.
func (t Traffic) RouteNames() []string {
	if t.Route == "" {
		return t.Routes
	}
	return append([]string{t.Route}, t.Routes...)
}

// TrafficMode is a way to give the canary requests.
type TrafficMode string

// The traffic modes.
const (
	// TrafficPods puts canary pods behind stable's Service.
	TrafficPods TrafficMode = "pods"
	// TrafficRoute sets weights in the user's routes.
	TrafficRoute TrafficMode = "route"
	// TrafficNone makes the canary reachable through its own Service only.
	TrafficNone TrafficMode = "none"
	// TrafficMirror has the user's routes send the canary copies of requests, and drop its answers.
	TrafficMirror TrafficMode = "mirror"
)

// Routed reports whether the mode edits routes.
func (m TrafficMode) Routed() bool { return m == TrafficRoute || m == TrafficMirror }

// Live reports whether users get the canary's answers.
func (m TrafficMode) Live() bool { return m == TrafficPods || m == TrafficRoute }

// Autoscaling shapes the canary's HPA.
type Autoscaling struct {
	MinReplicas *int32                                         `json:"minReplicas,omitempty"`
	MaxReplicas *int32                                         `json:"maxReplicas,omitempty"`
	Metrics     []autoscalingv2.MetricSpec                     `json:"metrics,omitempty"`
	Behavior    *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior,omitempty"`
}

// Step gives the canary a share of traffic for a while.
type Step struct {
	Weight Percent `json:"weight"`
	// Header sends the canary the requests that have it, in place of a weight. It needs a route.
	Header   Header    `json:"header,omitzero"`
	Hold     *Duration `json:"hold,omitempty"`
	Approval *Approval `json:"approval,omitempty" manifest:"bare"`
}

// Header is matched exactly.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Approval makes a step wait for a person after its hold.
type Approval struct {
	Timeout *Duration `json:"timeout,omitempty"`
}

// RampMode says how a canary gets to its first step.
type RampMode string

// The ramp modes.
const (
	// RampAuto begins with a trickle wherever a witness counts requests.
	RampAuto RampMode = "auto"
	// RampOff gives the first step's whole share at once.
	RampOff RampMode = "off"
)

// Is ignores case.
func (m RampMode) Is(other RampMode) bool { return strings.EqualFold(string(m), string(other)) }

// PromoteMode says what happens to a canary that has passed.
type PromoteMode string

// The promotion modes.
const (
	PromoteAuto PromoteMode = "auto"
	// PromoteManual waits for an approval first.
	PromoteManual PromoteMode = "manual"
	// PromoteExternal keeps the canary until another tool applies the tested pod spec.
	PromoteExternal PromoteMode = "external"
	// PromoteNever only gives the verdict.
	PromoteNever PromoteMode = "never"
)

// UpdatesStable reports whether Serin itself promotes a canary that has passed.
func (m PromoteMode) UpdatesStable() bool { return m == PromoteAuto || m == PromoteManual }

// UnmarshalJSON rejects unknown fields: people type this input by hand, and a
// misspelt "promote" must not end in an automatic promotion.
func (r *Request) UnmarshalJSON(data []byte) error {
	type fields Request
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode((*fields)(r))
}

package spec

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// MaxTargets is how many objects one request may change.
const MaxTargets = 200

// ScaleRequest is the input of the Scale workflow.
type ScaleRequest struct {
	// Namespace is for the targets that name none.
	Namespace string     `json:"namespace,omitempty"`
	Targets   []Workload `json:"targets"`
	Replicas  *int32     `json:"replicas"`
	// CurrentReplicas and ResourceVersion leave alone a target that has others.
	CurrentReplicas *int32 `json:"currentReplicas,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`

	// With By or Hold, each step is held and judged, and a failure goes back to the starting size.
	By   Stride    `json:"by,omitempty"`
	Hold *Duration `json:"hold,omitempty"`
	Judging

	NoWait bool `json:"noWait,omitempty"`
	// Timeout is how long each size may take to be ready.
	Timeout         *Duration `json:"timeout,omitempty"`
	ContinueOnError bool      `json:"continueOnError,omitempty"`
	DryRun          bool      `json:"dryRun,omitempty"`
}

// Workload names one object, or with Selector several. Kind may be any name that kubectl takes for it.
type Workload struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	Selector   string `json:"selector,omitempty"`
	// IfScalable passes over a kind that cannot be scaled.
	IfScalable bool `json:"ifScalable,omitempty"`
}

// Stride is the size of a step: pods, as in 2, or a part of the starting size, as in "25%".
type Stride string

// UnmarshalJSON reads a number or a string.
func (s *Stride) UnmarshalJSON(data []byte) error {
	*s = Stride(strings.Trim(strings.TrimPrefix(string(data), "null"), `"`))
	return nil
}

// Amount is 0 for a stride that cannot be read.
func (s Stride) Amount() (amount int32, percent bool) {
	digits, percent := strings.CutSuffix(string(s), "%")
	parsed, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return 0, percent
	}
	return int32(parsed), percent
}

// WithDefaults returns a copy with every unset field filled in. Hold stays unset unless there are steps.
func (r ScaleRequest) WithDefaults() ScaleRequest {
	r.Namespace, r.Timeout = cmp.Or(r.Namespace, "default"), cmp.Or(r.Timeout, new(defaultReadyTimeout))
	if r.By != "" {
		r.Hold = cmp.Or(r.Hold, new(defaultHold))
	}
	r.Judging = r.withDefaults(ChecksHealth)
	return r
}

// Problems lists everything wrong with the request that shows without a cluster.
func (r ScaleRequest) Problems() []string {
	var found problems
	judged := len(r.Checks) > 0 || r.CheckMode != "" || r.Prometheus != nil
	r = r.WithDefaults()
	amount, _ := r.By.Amount()
	found.unless(len(r.Targets) > 0, "nothing to scale: give KIND/NAME, KIND -l SELECTOR or -f FILE")
	found.unless(len(r.Targets) <= MaxTargets, fmt.Sprintf("there are %d targets: scale at most %d at once", len(r.Targets), MaxTargets))
	found.unless(r.Replicas != nil, "no size is given: add --replicas N")
	found.unless(r.Replicas == nil || *r.Replicas >= 0, "--replicas must be 0 or more")
	found.unless(r.CurrentReplicas == nil || *r.CurrentReplicas >= 0, "--current-replicas must be 0 or more")
	found.unless(r.ResourceVersion == "" || len(r.Targets) <= 1, "--resource-version is that of one object: name only that one")
	found.unless(r.By == "" || amount > 0,
		fmt.Sprintf("--by %q is not a step: write a number of pods, as in 2, or a percentage, as in 25%%", r.By))
	found.unless(r.Hold == nil || *r.Hold >= 0, "--hold must be 0s or more")
	found.unless(r.Hold == nil || !r.NoWait, "--by and --hold wait for each step: leave them out, or leave out --wait=false")
	found.unless(r.Hold != nil || !judged, "checks run only while a step is held: add --by or --hold")
	found.unless(*r.Timeout > 0, "--timeout must be above 0s, such as 5m; --wait=false does not wait")
	for _, target := range r.Targets {
		target.check(&found, r.Namespace)
	}
	r.checkJudging(&found)
	return found.texts()
}

func (w Workload) check(found *problems, namespace string) {
	_, err := labels.Parse(w.Selector) //workflowcheck:ignore it only parses
	switch {
	case w.Kind == "":
		found.add("a target has no kind: write KIND/NAME, as in deployment/shop")
	case (w.Name == "") == (strings.TrimSpace(w.Selector) == ""):
		found.add("%s needs either a name or a selector: write %[1]s/NAME or %[1]s -l SELECTOR, and check for an unset variable", w.Kind)
	case err != nil:
		found.add("%q is not a label selector: write it as for kubectl -l", w.Selector)
	case w.Name != "" && len(validation.IsDNS1123Subdomain(w.Name)) > 0:
		found.add("%q is not a name: names have lower-case letters, digits, '-' and '.'", w.Name)
	}
	checkNamespace(found, cmp.Or(w.Namespace, namespace))
}

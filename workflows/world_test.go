package workflows_test

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/serin-rollouts/serin/internal/plan"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/testsuite"
	"go.uber.org/zap"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/logs"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/workflows"
)

const forEver = 20 * 24 * time.Hour

// An answer is what an activity does, on the test environment's clock.
type answer struct {
	after  time.Duration
	result any
	err    error
}

// world stands in for all activities. Those that it has no answer for succeed at once.
type world struct {
	*testing.T
	env     *testsuite.TestWorkflowEnvironment
	request protocol.Request
	plan    plan.Plan
	// answers are used in turn, and the last one from then on.
	answers map[string][]answer

	mu      sync.Mutex
	started []startedActivity
}

type startedActivity struct {
	name      string
	arguments converter.EncodedValues
}

func newWorld(t *testing.T, rollout string) *world {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(logs.ForTemporal(zap.NewNop()))
	w := &world{T: t, env: suite.NewTestWorkflowEnvironment()}
	w.env.SetTestTimeout(time.Minute)
	require.NoError(t,
		json.Unmarshal([]byte(`{"deployment": "shop", "image": "shop:v2", "steps": [{"weight": 20}, {"weight": 50}]`+rollout+`}`), &w.request))
	w.plan.Plan = canary.Plan{
		Stable: canary.Stable{Replicas: 4}, Sizing: canary.Sizing{Traffic: spec.TrafficPods, Autoscaled: true},
		Canary: &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "shop-canary"}},
		HPA:    &autoscalingv2.HorizontalPodAutoscaler{}, Steps: make([]spec.StepStatus, len(w.request.Steps)),
	}
	w.answers = map[string][]answer{
		"Begin":           {{result: activities.Beginning{ID: "r1"}}},
		"KeepLock":        {{after: forEver}},
		"AwaitEnd":        {{after: forEver}},
		"Watch":           {{after: forEver}},
		"Judge":           {{after: forEver}},
		"Hold":            {{after: time.Minute}},
		"RecordPromotion": {{result: &lock.TemplateEdit{}}},
		"RecordFloor":     {{result: &lock.MinReplicasEdit{HPA: "production", Original: 2, Held: 4}}},
		"AwaitPromoted":   {{after: time.Minute}},
		"RestoreTemplate": {{result: int64(3)}},
	}
	return w
}

func (w *world) on(activity string, answers ...answer) { w.answers[activity] = answers }

func (w *world) signal(after time.Duration, name string) {
	w.env.RegisterDelayedCallback(func() { w.env.SignalWorkflow(name, nil) }, after)
}

// look runs with the status at a moment.
func (w *world) look(after time.Duration, at func(spec.Status)) {
	w.env.RegisterDelayedCallback(func() {
		var status spec.Status
		value, err := w.env.QueryWorkflow("status")
		require.NoError(w, err)
		require.NoError(w, value.Get(&status))
		at(status)
	}, after)
}

func (w *world) mock(method reflect.Method) {
	var args []any
	for range method.Type.NumIn() - 1 {
		args = append(args, mock.Anything)
	}
	answers := w.answers[method.Name]
	if len(answers) == 0 {
		answers = []answer{{}}
	}
	for i, answer := range answers {
		returns := []any{activities.Classify(answer.err)}
		if method.Type.NumOut() == 2 {
			if answer.result == nil {
				answer.result = reflect.Zero(method.Type.Out(0)).Interface()
			}
			returns = append([]any{answer.result}, returns...)
		}
		call := w.env.OnActivity(method.Name, args...).After(answer.after).Return(returns...)
		if i < len(answers)-1 {
			call.Once()
		}
	}
}

func (w *world) mockAll() {
	w.env.RegisterWorkflow(workflows.Guard)
	w.env.SetDetachedChildWait(false)
	w.env.RegisterActivity(&activities.Activities{})
	for method := range reflect.TypeFor[*activities.Activities]().Methods() {
		w.mock(method)
	}
	w.env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, arguments converter.EncodedValues) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.started = append(w.started, startedActivity{info.ActivityType.Name, arguments})
	})
}

func (w *world) execute() {
	if w.answers["Plan"] == nil {
		w.on("Plan", answer{result: w.plan})
	}
	w.mockAll()
	w.env.ExecuteWorkflow(workflows.Rollout, w.request)
}

func (w *world) ends(outcome spec.Outcome, cause spec.Cause) (status spec.Status) {
	w.Helper()
	w.execute()
	require.NoError(w, w.env.GetWorkflowResult(&status))
	require.Equal(w, string(outcome)+"/"+string(cause), string(status.Outcome)+"/"+string(status.Cause), status.Reason)
	return status
}

// background are the activities that run beside the others, or only look.
var background = []string{
	"Watch", "WatchRoutes", "Judge", "KeepLock", "AwaitEnd", "CheckStable", "NamespaceIsGone", "TakenOver",
	"ForgetConnection", "GiveUpLock", "PostEvent", "RecordUndoing", "CountEnd", "ShareProgress",
}

// calls are the activities in order, without those in the background.
func (w *world) calls() (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, started := range w.started {
		if !slices.Contains(background, started.name) {
			names = append(names, started.name)
		}
	}
	return names
}

// given returns what each call of an activity got as one of its arguments. They count from 1, after the context.
func given[Argument any](w *world, name string, position int) (values []Argument) {
	w.Helper()
	method, exists := reflect.TypeFor[*activities.Activities]().MethodByName(name)
	require.True(w, exists, "there is no activity %s", name)
	require.Equal(w, method.Type.In(position+1).String(), reflect.TypeFor[Argument]().String(), "argument %d of %s", position, name)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, started := range w.started {
		if started.name != name {
			continue
		}
		var value Argument
		skipped := slices.Repeat([]any{new(json.RawMessage)}, position-1)
		require.NoError(w, started.arguments.Get(append(skipped, &value)...))
		values = append(values, value)
	}
	return values
}

func (w *world) callsAfter(name string) []string {
	w.Helper()
	calls := w.calls()
	require.Contains(w, calls, name)
	return calls[slices.Index(calls, name)+1:]
}

func took(status spec.Status) time.Duration { return status.EndedAt.Sub(status.StartedAt) }

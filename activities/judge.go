package activities

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

// Judge runs the checks from a state until they have a verdict or meet the goal, and returns their new state.
// When it is cancelled, that state is the error's details.
func (a *Activities) Judge(ctx context.Context, subject Subject, plan checks.Plan, goal checks.Goal, state checks.State) (checks.State, error) {
	s, err := a.follow(subject)
	if err != nil {
		return state, err
	}
	defer s.watches.Close()
	planned, err := labels.Parse(plan.StablePods)
	if err != nil {
		return state, err
	}
	stablePods := s.watches.Pods(withoutCanaries(s.Stable.Selector)) // the promotion follows the same
	if activity.HasHeartbeatDetails(ctx) {
		state = checks.State{} // await fills it in, and must not mix two states
	}
	runner, err := checks.Open(plan, goal, &state, a.access(s.client, subject.Connection, subject.Stable.Templates), s.watches.Wake)
	if err != nil {
		return state, err
	}
	defer runner.Close()
	err = await(ctx, s.watches, &state, func(now time.Time) (bool, time.Time, error) {
		if ctx.Err() != nil { // readings that this cut short are no failure of their source
			return false, now, ctx.Err()
		}
		stable := slices.DeleteFunc(stablePods.All(), func(pod *corev1.Pod) bool { return !planned.Matches(labels.Set(pod.Labels)) })
		done, again := runner.Poll(ctx, now, checks.View{Deployment: s.ourCanary(), Canary: s.canaryPods.All(), Stable: stable})
		return done, again, nil
	})
	if err != nil && temporal.IsCanceledError(context.Cause(ctx)) {
		return state, temporal.NewCanceledError(state)
	}
	return state, err
}

// access takes the templates whose env values must not show in what the pods say.
func (a *Activities) access(client *kube.Client, connection string, templates template.Pair) checks.Access {
	secret := func(secret spec.Secret, sentTo string) (string, error) {
		return a.Connections.Secret(connection, secret, sentTo)
	}
	proxy := func(request *http.Request) (*url.URL, error) { return a.Connections.Proxy(connection, request) }
	return checks.Access{Client: client, Proxy: proxy, Permit: a.Connections.Permit, Secret: secret, Redact: templates.Redact}
}

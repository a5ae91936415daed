// Package scaffold writes a first Rollout file: one that fits a Deployment, or one that does what another tool's objects did.
package scaffold

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/routing"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

const (
	schemaLine       = "# yaml-language-server: $schema=https://raw.githubusercontent.com/serin-rollouts/serin/main/docs/rollout.schema.json\n"
	maxCommentLength = 200
)

// draft is a file that is being written. What cannot be read from the cluster becomes a comment.
type draft struct {
	bytes.Buffer
	client *kube.Client
	around canary.ClusterState
}

func (d *draft) line(format string, args ...any) { d.WriteString(fmt.Sprintf(format, args...) + "\n") }

func (d *draft) comment(format string, args ...any) {
	d.line("  # %s", words.Line(fmt.Sprintf(format, args...), maxCommentLength))
}

// For looks at a Deployment, its routes, its HPA and its metrics.
func For(ctx context.Context, client *kube.Client, stable *appsv1.Deployment) []byte {
	d := &draft{client: client, around: canary.ClusterState{Stable: stable}}
	d.line("%sapiVersion: %s\nkind: Rollout", schemaLine, input.APIVersion)
	d.line("metadata: {name: %q, namespace: %q}\nspec:", stable.Name, stable.Namespace)
	d.comment("The new version comes from --image or from your manifests. An image in this file would override the manifests.")
	for _, container := range stable.Spec.Template.Spec.Containers {
		d.comment("What runs now: --image %s=%s", container.Name, container.Image)
	}
	d.traffic(ctx)
	d.autoscaling(ctx)
	d.checks(ctx)
	if tool := ownership.OtherWriter(stable); tool != "" {
		d.comment("This Deployment is managed by %s, so Serin verifies, and you commit the change.", tool)
		d.line("  promote: external")
	}
	return d.Bytes()
}

func (d *draft) traffic(ctx context.Context) {
	namespace := d.around.Stable.Namespace
	services, err := d.client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
	d.around.Services = services.Items
	if err != nil {
		d.comment("Services could not be read: %v", err)
	}
	search := routing.Search{Client: d.client, Namespace: namespace, Backends: d.around.Backends}
	found, err := search.All(ctx)
	if err != nil {
		d.comment("Routes could not be read: %v", err)
	}
	if len(found.Unread) > 0 {
		d.comment("These could not be read: %s", words.List(found.Unread))
	}
	for _, r := range found.Weightless {
		d.comment("%s sends to it, but Serin cannot give weights to its controller.", r.Ref())
	}
	var routes []string
	for _, r := range found.Routes {
		routes = append(routes, r.Ref().Flag(namespace))
	}
	weights := []int32{5, 25, 50}
	if pods := health.Desired(d.around.Stable); len(routes) > 0 {
		d.comment("These routes send to it, so the shares are exact.")
		d.line("  traffic: {routes: [%s]}", strings.Join(routes, ", "))
	} else {
		least := min((100+pods)/(pods+1), 50)
		weights = slices.Compact([]int32{max(least, 10), max(least, 25), 50})
		d.comment("No route sends to it, so a share is a ratio of pods: beside %d, at least %d %%.", pods, least)
	}
	d.line("  steps:")
	for _, weight := range weights {
		d.line("    - {weight: %d, hold: 2m}", weight)
	}
}

func (d *draft) autoscaling(ctx context.Context) {
	hpas, err := d.client.AutoscalingV2().HorizontalPodAutoscalers(d.around.Stable.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		d.comment("HPAs could not be read: %v", err)
	}
	for i := range hpas.Items {
		if hpa := &hpas.Items[i]; autoscale.Scales(hpa, workload.Deployment, d.around.Stable.Name) {
			d.comment("HPA %s scales it from %d to %d, and keeps working. The canary's size follows, so nothing need be set.",
				hpa.Name, autoscale.Min(hpa), hpa.Spec.MaxReplicas)
		}
	}
}

func (d *draft) checks(ctx context.Context) {
	stable := d.around.Stable
	var found *metrics.Found
	pods, err := d.client.CoreV1().Pods(stable.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: metav1.FormatLabelSelector(stable.Spec.Selector) + ",!" + canary.RolloutLabel,
		FieldSelector: "status.phase=Running", Limit: 10,
	})
	if i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return health.Serving(&pod) }); i >= 0 {
		search := &metrics.Search{Client: d.client, Pod: &pods.Items[i], Services: d.around.ServicesOf(stable.Spec.Template.Labels)}
		found, err = search.Run(ctx)
	}
	switch {
	case err != nil:
		d.comment("The pods' metrics could not be read: %v", err)
		d.line("  # prometheus: {url: \"http://prometheus.monitoring:9090\"}")
	case found == nil:
		d.comment("No request metrics were found. Unless the pods log access lines, name yours or add a check:")
		d.line("  # metrics: {requests: orders_total, errorLabel: result, errorValues: lost}\n  # checks: [{http: {path: /}}]")
	default:
		d.comment("The canary is compared with stable by %s, from the pods at %s. For a fixed limit too:", found.Family.Requests, found.Endpoint)
		d.line("  # checks: [{errors: {max: 1%%}}]")
	}
}

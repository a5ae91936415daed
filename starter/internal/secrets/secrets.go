// Package secrets keeps a rollout from promoting a template ahead of the Secrets that come with it.
// It reads them as the caller, writes nothing, and hands on only their names.
package secrets

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

const (
	timeout      = 20 * time.Second
	forbidden    = "no right to read it"
	noKubeconfig = "no kubeconfig is named with --context"
)

// Mode says what becomes of a Secret that the input changes. It is empty if no choice was made.
type Mode string

// The modes: test and promote the new content, or release with the cluster's.
const (
	Release Mode = "release"
	Keep    Mode = "keep"
)

// Guard returns why the request is unsafe. Otherwise it adds its warnings to the request, and holds checksums back in it
// or lists the Secrets to deliver.
// The client is nil if the caller has none.
func Guard(ctx context.Context, client *kube.Client, request *protocol.Request, given []input.Secret, mode Mode) ([]string, error) {
	given = slices.DeleteFunc(slices.Clone(given), func(secret input.Secret) bool {
		return cmp.Or(secret.Namespace, request.Namespace) != request.Namespace
	})
	if len(given) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found, err := inspect(ctx, client, *request, given)
	if err != nil {
		return nil, cmp.Or(client.Denial(err), verdict.New("", spec.CauseUnreachable, "cannot compare the input's Secrets: %v", err))
	}
	return found.decide(request, mode), nil
}

func inspect(ctx context.Context, client *kube.Client, request protocol.Request, given []input.Secret) (found findings, _ error) {
	next := request.Template
	if client == nil {
		found.whyUnread = noKubeconfig
	} else {
		stable, err := client.AppsV1().Deployments(request.Namespace).Get(ctx, request.Deployment, metav1.GetOptions{})
		switch {
		case apierrors.IsForbidden(err):
			found.whyUnread = "no right to read Deployment " + request.Deployment
		case apierrors.IsNotFound(err) && request.Origin.Create == nil: // the plan refuses that
			return found, nil
		case apierrors.IsNotFound(err):
		case err != nil:
			return found, err
		case next != nil && request.Origin.Merge:
			merged, err := ownership.KeepOthers(stable, *next)
			if err != nil {
				return found, err
			}
			found.live, next = stable.Spec.Template.Annotations, &merged
		default:
			found.live, next = stable.Spec.Template.Annotations, cmp.Or(next, &stable.Spec.Template)
		}
	}
	if next == nil { // the template stays, so its annotations do
		found.whyUnread = ""
	} else {
		found.next = next.Annotations
	}
	for _, secret := range given {
		if next != nil && !template.Uses(next.Spec, template.Secret, secret.Name) {
			continue
		}
		compared, err := compare(ctx, client, request.Namespace, secret)
		if err != nil {
			return found, err
		}
		found.secrets = append(found.secrets, compared)
	}
	return found, nil
}

func compare(ctx context.Context, client *kube.Client, namespace string, secret input.Secret) (comparison, error) {
	result := comparison{name: secret.Name, state: unknown}
	if client == nil {
		result.why = noKubeconfig
		return result, nil
	}
	live, err := client.CoreV1().Secrets(namespace).Get(ctx, secret.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err):
		result.why = forbidden
	case apierrors.IsNotFound(err):
		result.state = missing
	case err != nil:
		return result, fmt.Errorf("read Secret %s: %w", secret.Name, err)
	case secret.Malformed != "":
		result.why = "its data at " + secret.Malformed + " is not valid"
	case Differs(secret.Data, live):
		result.state, result.change, result.obstacle = changed, Describe(secret, live), obstacle(secret, live)
	default:
		result.state = same
	}
	return result, nil
}

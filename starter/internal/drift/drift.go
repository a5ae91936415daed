// Package drift finds the objects of an input that differ from the cluster. It writes nothing.
package drift

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/serin-rollouts/serin/internal/diff"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

const (
	timeout, maxParallel = 20 * time.Second, 8
	maxFields, maxText   = 10, 200
	// MaxListed is the most that Find returns.
	MaxListed = 200
)

// Find leaves out the templates of the released Deployments, which their rollouts apply. With no client, nothing can be compared.
func Find(ctx context.Context, client *kube.Client, namespace string, released []string, others []input.Other) []spec.Unapplied {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found := make([]spec.Unapplied, len(others))
	var group errgroup.Group
	group.SetLimit(maxParallel)
	var catalog *kube.Catalog
	unreachable := errors.New("no kubeconfig is named")
	if client != nil {
		catalog, unreachable = client.Catalog(), nil
	}
	for i, other := range others {
		other.Namespace, other.Name = cmp.Or(other.Namespace, namespace), words.Line(other.Name, maxText)
		var entry kube.Entry
		err := unreachable
		if err == nil {
			entry, err = catalog.Find(other.APIVersion, other.Kind)
		}
		if err != nil {
			found[i] = notCompared(other, err)
			if _, unknownKind := errors.AsType[*verdict.Verdict](err); !unknownKind {
				unreachable = err
			}
			continue
		}
		group.Go(func() error {
			isTarget := other.Kind == "Deployment" && slices.Contains(released, other.Name) && other.Namespace == namespace
			found[i] = compare(ctx, client, entry, other, isTarget)
			return nil
		})
	}
	_ = group.Wait() // each failure is in its object's state
	found = slices.DeleteFunc(found, func(u spec.Unapplied) bool { return u.State == "" })
	return found[:min(len(found), MaxListed)]
}

func notCompared(other input.Other, err error) spec.Unapplied {
	why := words.Line(err.Error(), maxText)
	if apierrors.IsForbidden(err) {
		why = "no right to read it"
	}
	return spec.Unapplied{Object: other.Object, State: "not compared: " + why}
}

// compare has the server apply the object as a dry run, so that defaults and spellings make no difference.
func compare(ctx context.Context, client *kube.Client, entry kube.Entry, other input.Other, isTarget bool) spec.Unapplied {
	objects := client.Any(entry.Kind, other.Namespace)
	live, err := objects.Get(ctx, other.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && (isTarget || other.Released) { // the plan says what becomes of that
		return spec.Unapplied{}
	} else if apierrors.IsNotFound(err) {
		return spec.Unapplied{Object: other.Object, State: "new"}
	}
	wanted := &unstructured.Unstructured{}
	if err := cmp.Or(err, json.Unmarshal(other.JSON, &wanted.Object)); err != nil {
		return notCompared(other, err)
	}
	wanted.SetNamespace(live.GetNamespace())
	wanted.SetGroupVersionKind(live.GroupVersionKind())
	options := metav1.ApplyOptions{FieldManager: applier(live), Force: true, DryRun: []string{metav1.DryRunAll}}
	applied, err := objects.Apply(ctx, other.Name, WithoutServerFields(wanted), options)
	asWritten := err != nil // without that right, the fields that the file has are compared as they are spelt
	if asWritten {
		applied = wanted
	}
	changes, err := diff.Between(WithoutServerFields(live), WithoutServerFields(applied))
	if err != nil {
		return notCompared(other, err)
	}
	result := spec.Unapplied{Object: other.Object}
	for _, change := range changes {
		// Helm adds labels and annotations that are not in its templates.
		onlyLive := change.To == "" && (asWritten || strings.HasPrefix(change.Field, "metadata."))
		addsEmpty := change.From == "" && (change.To == "{}" || change.To == "null")
		section, _, _ := strings.Cut(change.Field, ".")
		inTemplate := strings.HasPrefix(change.Field, "spec.template.")
		if onlyLive || addsEmpty || isTarget && inTemplate || other.Released && (section == "data" || section == "binaryData") {
			continue
		}
		result.ReplacesPods = result.ReplacesPods || inTemplate
		if len(result.Fields) < maxFields {
			result.State, result.Fields = "differs", append(result.Fields, words.Line(change.Field, maxText))
		}
	}
	return result
}

// applier is the team's tool if that applies on the server, so that fields which the file has dropped show too.
func applier(live metav1.Object) string {
	owners, _ := ownership.Of(live.GetManagedFields()) // without them, fewer differences show
	if tool := owners.Main(); tool != nil && tool.Operation == metav1.ManagedFieldsOperationApply {
		return tool.Manager
	}
	return ownership.Manager
}

// WithoutServerFields drops what the API server and kubectl keep for themselves.
func WithoutServerFields(object *unstructured.Unstructured) *unstructured.Unstructured {
	delete(object.Object, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	for _, annotation := range []string{"kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision"} {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", annotation)
	}
	return object
}

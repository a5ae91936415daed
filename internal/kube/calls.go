package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/ownership"
)

// LongestMessage is how much Serin repeats of a message from the API server or a controller.
const LongestMessage = 1000

// DryRun has the API server validate and admit an object without storing it.
var DryRun = metav1.CreateOptions{FieldManager: ownership.Manager, DryRun: []string{metav1.DryRunAll}}

// FailedTo says which action an error interrupted. It keeps nil.
func FailedTo(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", action, err)
}

// GetIfThere returns nil for an object that does not exist.
func GetIfThere[T metav1.Object](ctx context.Context, objects Objects[T], name string) (none T, _ error) {
	object, err := objects.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return none, nil
	}
	return object, err
}

// ListPods asks the API server, and no cache.
func ListPods(ctx context.Context, client *Client, namespace, selector string) (pods []*corev1.Pod, _ error) {
	list, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods, FailedTo("list pods", err)
}

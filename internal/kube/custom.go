package kube

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// Custom is the Objects of a custom resource, read into a type that has only the fields that Serin needs.
type Custom[T metav1.Object] struct{ api dynamic.ResourceInterface }

// CustomObjects returns a client for a custom resource in a namespace, or in all if that is empty.
func CustomObjects[T metav1.Object](c *Client, resource schema.GroupVersionResource, namespace string) Custom[T] {
	return Custom[T]{c.dynamic.Resource(resource).Namespace(namespace)}
}

// Decode converts the outcome of a call to the dynamic client.
func Decode[T any](object json.Marshaler, err error) (decoded T, _ error) {
	if err != nil {
		return decoded, err
	}
	data, err := object.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	return decoded, err
}

// Get reads one object.
func (c Custom[T]) Get(ctx context.Context, name string, options metav1.GetOptions) (T, error) {
	return Decode[T](c.api.Get(ctx, name, options))
}

// List is empty if the cluster has no such resource.
func (c Custom[T]) List(ctx context.Context) ([]T, error) {
	list, err := Decode[struct{ Items []T }](c.api.List(ctx, metav1.ListOptions{}))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return list.Items, err
}

// Create needs the object to have its kind and apiVersion.
func (c Custom[T]) Create(ctx context.Context, object T, options metav1.CreateOptions) (none T, _ error) {
	var body unstructured.Unstructured
	data, err := json.Marshal(object)
	if err == nil {
		err = body.UnmarshalJSON(data)
	}
	if err != nil {
		return none, err
	}
	return Decode[T](c.api.Create(ctx, &body, options))
}

// Delete deletes one object.
func (c Custom[T]) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	return c.api.Delete(ctx, name, options)
}

// Patch patches one object.
func (c Custom[T]) Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions,
	subresources ...string) (T, error) {
	return Decode[T](c.api.Patch(ctx, name, kind, data, options, subresources...))
}

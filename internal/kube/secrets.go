package kube

import (
	"context"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/template"
)

// Configs is the ConfigMaps of a namespace, or its Secrets in the shape of ConfigMaps, so that one code releases both.
// Such a Secret has the Kind "Secret", and all of its content in BinaryData.
func Configs(client *Client, kind, namespace string) Objects[*corev1.ConfigMap] {
	if kind == template.Secret {
		return secrets{client.CoreV1().Secrets(namespace)}
	}
	return client.CoreV1().ConfigMaps(namespace)
}

// SetContent is the patch that gives a ConfigMap or a Secret from Configs the content of another.
func SetContent(live, content *corev1.ConfigMap) []Operation {
	if live.Kind == template.Secret {
		return []Operation{Unchanged(live), Set(content.BinaryData, "data")}
	}
	return []Operation{Unchanged(live), Set(content.Data, "data"), Set(content.BinaryData, "binaryData")}
}

// AsConfig gives a Secret the shape that Configs does.
func AsConfig(secret *corev1.Secret) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{Kind: template.Secret}, ObjectMeta: secret.ObjectMeta, Immutable: secret.Immutable, BinaryData: secret.Data,
	}
}

type secrets struct{ Objects[*corev1.Secret] }

func (s secrets) Get(ctx context.Context, name string, options metav1.GetOptions) (*corev1.ConfigMap, error) {
	secret, err := s.Objects.Get(ctx, name, options)
	return AsConfig(secret), err
}

func (s secrets) Create(ctx context.Context, config *corev1.ConfigMap, options metav1.CreateOptions) (*corev1.ConfigMap, error) {
	secret, err := s.Objects.Create(ctx, &corev1.Secret{ObjectMeta: config.ObjectMeta, Immutable: config.Immutable, Data: config.BinaryData},
		options)
	return AsConfig(secret), WithoutContent(err, config.BinaryData)
}

func (s secrets) Patch(
	ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string,
) (*corev1.ConfigMap, error) {
	secret, err := s.Objects.Patch(ctx, name, kind, data, options, subresources...)
	if err == nil {
		return AsConfig(secret), nil
	}
	var operations []struct{ Value map[string][]byte }
	_ = json.Unmarshal(data, &operations) // it skips the values that are no content
	for _, operation := range operations {
		err = WithoutContent(err, operation.Value)
	}
	return nil, err
}

// WithoutContent hides a Secret's values in the API server's answer, where a webhook may have repeated them.
func WithoutContent(err error, content map[string][]byte) error {
	if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus {
		status.ErrStatus.Message = template.RedactSecrets(status.ErrStatus.Message, content)
	}
	return err
}

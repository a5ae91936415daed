package scaffold

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

func deploymentWith(image string) *appsv1.Deployment {
	deployment := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: "shop", Namespace: "prod"},
	}
	deployment.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: image}}
	return deployment
}

func TestFileDoesNotOverrideTheImagesOfALaterManifest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	file := string(For(t.Context(), client, deploymentWith("shop:v1")))
	manifest, err := yaml.Marshal(deploymentWith("shop:v2"))
	require.NoError(t, err)

	documents, err := input.Read([]string{"-"}, strings.NewReader(file+"---\n"+string(manifest)))
	require.NoError(t, err)
	rollout, err := documents.Rollout("", "")

	require.NoError(t, err)
	assert.Empty(t, rollout.Problems())
	assert.Empty(t, rollout.Request.Image)
	assert.Empty(t, rollout.Request.Images)
	assert.Equal(t, "shop:v2", rollout.Request.Template.Spec.Containers[0].Image)
	assert.Contains(t, file, "--image app=shop:v1")
}

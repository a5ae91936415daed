package routers

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	yamlstream "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/sandbox/internal/crd"
)

// Install gives the cluster Istio's real CRDs, and the IngressClasses nginx and alb. The kinds of Traefik and AWS get no schema.
func Install(ctx context.Context, client kubernetes.Interface) error {
	definitions, err := istioDefinitions(ctx)
	if err != nil {
		return err
	}
	definitions = append(definitions,
		withoutSchema(ingressRoutes, "IngressRoute"), withoutSchema(traefikServices, "TraefikService"),
		withoutSchema(bindings, "TargetGroupBinding"))
	for _, definition := range definitions {
		if err := crd.Install(ctx, client, definition); err != nil {
			return fmt.Errorf("install a router's CRD: %w", err)
		}
	}
	for name, controller := range map[string]string{"nginx": "k8s.io/ingress-nginx", "alb": "ingress.k8s.aws/alb"} {
		class := &networkingv1.IngressClass{ObjectMeta: metav1.ObjectMeta{Name: name}}
		class.Spec.Controller = controller
		if _, err := client.NetworkingV1().IngressClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("create IngressClass %s: %w", name, err)
		}
	}
	return nil
}

func istioDefinitions(ctx context.Context) (definitions [][]byte, _ error) {
	wanted := []string{
		"virtualservices.networking.istio.io", "destinationrules.networking.istio.io", "authorizationpolicies.security.istio.io",
	}
	dir, err := crd.ModuleDir(ctx, "sandbox/programs/istio", "istio.io/api")
	if err != nil {
		return nil, err
	}
	file, err := os.Open(filepath.Join(dir, "kubernetes", "customresourcedefinitions.gen.yaml"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it is only read
	for documents := yamlstream.NewYAMLReader(bufio.NewReader(file)); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return definitions, nil
		}
		var named metav1.PartialObjectMetadata
		if err := errors.Join(err, yaml.Unmarshal(document, &named)); err != nil {
			return nil, fmt.Errorf("read Istio's CRDs: %w", err)
		}
		if slices.Contains(wanted, named.Name) {
			definitions = append(definitions, document)
		}
	}
}

func withoutSchema(resource schema.GroupVersionResource, kind string) []byte {
	return fmt.Appendf(nil, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s}, spec: {
		group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]s}, versions: [{name: %[4]s, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		resource.Resource, resource.Group, kind, resource.Version)
}

package argo

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

// These types have only the keys that are converted. keys.go says what becomes of the others.

type rollout struct {
	metav1.TypeMeta
	Metadata struct {
		convert.Metadata
		podMetadata
	} `json:"metadata"`
	Spec struct {
		Replicas                *int32                 `json:"replicas"`
		Selector                *metav1.LabelSelector  `json:"selector"`
		Template                corev1.PodTemplateSpec `json:"template"`
		WorkloadRef             *workloadRef           `json:"workloadRef"`
		MinReadySeconds         int32                  `json:"minReadySeconds"`
		RevisionHistoryLimit    *int32                 `json:"revisionHistoryLimit"`
		ProgressDeadlineSeconds *int32                 `json:"progressDeadlineSeconds"`
		Strategy                struct {
			Canary    *canary    `json:"canary" manifest:"bare"`
			BlueGreen *blueGreen `json:"blueGreen"`
		} `json:"strategy"`
	} `json:"spec"`
}

type workloadRef struct {
	metav1.TypeMeta
	Name string `json:"name"`
}

type podMetadata struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

type podLabels struct {
	Labels map[string]string `json:"labels"`
}

type canary struct {
	CanaryService         string              `json:"canaryService"`
	StableService         string              `json:"stableService"`
	Steps                 []step              `json:"steps"`
	TrafficRouting        *trafficRouting     `json:"trafficRouting"`
	Analysis              *analysis           `json:"analysis"`
	MaxUnavailable        *intstr.IntOrString `json:"maxUnavailable"`
	MaxSurge              *intstr.IntOrString `json:"maxSurge"`
	CanaryMetadata        podLabels           `json:"canaryMetadata"`
	StableMetadata        podMetadata         `json:"stableMetadata"`
	ScaleDownDelaySeconds *int32              `json:"scaleDownDelaySeconds"`
}

type blueGreen struct {
	ActiveService         string              `json:"activeService"`
	PreviewService        string              `json:"previewService"`
	AutoPromotionEnabled  *bool               `json:"autoPromotionEnabled"`
	AutoPromotionSeconds  int32               `json:"autoPromotionSeconds"`
	PrePromotionAnalysis  *analysis           `json:"prePromotionAnalysis"`
	PostPromotionAnalysis *analysis           `json:"postPromotionAnalysis"`
	MaxUnavailable        *intstr.IntOrString `json:"maxUnavailable"`
	PreviewMetadata       podLabels           `json:"previewMetadata"`
	ActiveMetadata        podMetadata         `json:"activeMetadata"`
	ScaleDownDelaySeconds *int32              `json:"scaleDownDelaySeconds"`
}

type step struct {
	SetWeight      *int32       `json:"setWeight"`
	Pause          *pause       `json:"pause" manifest:"bare"`
	Analysis       *analysis    `json:"analysis"`
	SetHeaderRoute *headerRoute `json:"setHeaderRoute"`
	SetMirrorRoute *mirrorRoute `json:"setMirrorRoute"`
}

type pause struct {
	Duration *string `json:"duration"`
}

type stringMatch struct {
	Exact  string `json:"exact"`
	Prefix string `json:"prefix"`
	Regex  string `json:"regex"`
}

type headerRoute struct {
	Match []struct {
		HeaderName  string      `json:"headerName"`
		HeaderValue stringMatch `json:"headerValue"`
	} `json:"match"`
}

type mirrorRoute struct {
	Percentage *int32        `json:"percentage"`
	Match      []mirrorMatch `json:"match"`
}

type mirrorMatch struct {
	Method  stringMatch            `json:"method"`
	Path    stringMatch            `json:"path"`
	Headers map[string]stringMatch `json:"headers"`
}

type trafficRouting struct {
	Istio *struct {
		VirtualService  *virtualService  `json:"virtualService"`
		VirtualServices []virtualService `json:"virtualServices"`
	} `json:"istio"`
	Nginx *struct {
		StableIngress    string   `json:"stableIngress"`
		StableIngresses  []string `json:"stableIngresses"`
		AnnotationPrefix string   `json:"annotationPrefix"`
	} `json:"nginx"`
	ALB *struct {
		Ingress          string   `json:"ingress"`
		Ingresses        []string `json:"ingresses"`
		AnnotationPrefix string   `json:"annotationPrefix"`
		StickinessConfig struct {
			Enabled bool `json:"enabled"`
		} `json:"stickinessConfig"`
	} `json:"alb"`
	Traefik *struct {
		Name string `json:"weightedTraefikServiceName"`
	} `json:"traefik"`
	Plugins struct {
		GatewayAPI *gatewayAPI `json:"argoproj-labs/gatewayAPI"`
	} `json:"plugins"`
	MaxTrafficWeight int32 `json:"maxTrafficWeight"`
}

type virtualService struct {
	Name   string   `json:"name"`
	Routes []string `json:"routes"`
}

type gatewayAPI struct {
	Namespace  string  `json:"namespace"`
	HTTPRoute  string  `json:"httpRoute"`
	GRPCRoute  string  `json:"grpcRoute"`
	HTTPRoutes []named `json:"httpRoutes"`
	GRPCRoutes []named `json:"grpcRoutes"`
}

type named struct {
	Name string `json:"name"`
}

// analysis is a Rollout's use of templates. A template's spec has the same keys, and metrics.
type analysis struct {
	Templates []struct {
		TemplateName string `json:"templateName"`
		ClusterScope bool   `json:"clusterScope"`
	} `json:"templates"`
	Args   []argument `json:"args"`
	DryRun []struct {
		MetricName string `json:"metricName"`
	} `json:"dryRun"`
}

type argument struct {
	Name      string  `json:"name"`
	Value     *string `json:"value"`
	ValueFrom struct {
		PodTemplateHashValue string `json:"podTemplateHashValue"`
		FieldRef             struct {
			FieldPath string `json:"fieldPath"`
		} `json:"fieldRef"`
		SecretKeyRef *struct {
			Name string `json:"name"`
			Key  string `json:"key"`
		} `json:"secretKeyRef"`
	} `json:"valueFrom"`
}

type analysisTemplate struct {
	metav1.TypeMeta
	Metadata convert.Metadata `json:"metadata"`
	Spec     struct {
		analysis
		Metrics []metric `json:"metrics"`
	} `json:"spec"`
}

// metric has text in place of numbers and durations, since each may be an argument.
type metric struct {
	Name                    string `json:"name"`
	Interval                string `json:"interval"`
	InitialDelay            string `json:"initialDelay"`
	Count                   string `json:"count"`
	SuccessCondition        string `json:"successCondition"`
	FailureCondition        string `json:"failureCondition"`
	FailureLimit            string `json:"failureLimit"`
	ConsecutiveErrorLimit   string `json:"consecutiveErrorLimit"`
	ConsecutiveSuccessLimit string `json:"consecutiveSuccessLimit"`
	Provider                struct {
		Prometheus *prometheus `json:"prometheus"`
		Web        *web        `json:"web"`
		Job        *job        `json:"job"`
	} `json:"provider"`
}

type prometheus struct {
	Address string `json:"address"`
	Query   string `json:"query"`
	Headers []struct {
		Key   string `json:"key"`
		Value string `json:"value"`
	} `json:"headers"`
	Authentication authentication `json:"authentication"`
}

// authentication has its kinds as empty objects in a template that was exported from the cluster.
type authentication struct {
	BasicAuth struct {
		Username string `json:"username"`
		Password string `json:"password"`
	} `json:"basicAuth"`
	Sigv4  map[string]manifest.Unread `json:"sigv4"`
	OAuth2 map[string]manifest.Unread `json:"oauth2"`
}

type web struct {
	URL            string         `json:"url"`
	Method         string         `json:"method"`
	Authentication authentication `json:"authentication"`
}

type job struct {
	Spec struct {
		ActiveDeadlineSeconds *int32 `json:"activeDeadlineSeconds"`
		Template              struct {
			Spec corev1.PodSpec `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

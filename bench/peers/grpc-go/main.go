// A plain ExtProc server on grpc-go that does davit's work for a routed request.
// Usage: grpc-go PORT WORKLOAD_FILE
package main

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	httpstatus "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc"
)

type sandbox struct {
	ID, Namespace, IP string
	lastActive        atomic.Int64
}

type processor struct {
	extproc.UnimplementedExternalProcessorServer
	sandboxes map[string]*sandbox
	tenants   map[string]string
	verified  sync.Map
}

func (p *processor) Process(stream extproc.ExternalProcessor_ProcessServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	return stream.Send(p.decide(request.GetRequestHeaders().GetHeaders().GetHeaders()))
}

func (p *processor) namespaceOf(key string) string {
	if namespace, ok := p.verified.Load(key); ok {
		return namespace.(string)
	}
	hash := sha256.Sum256([]byte(key))
	namespace, ok := p.tenants[hex.EncodeToString(hash[:])]
	if ok {
		p.verified.Store(key, namespace)
	}
	return namespace
}

func (p *processor) decide(headers []*core.HeaderValue) *extproc.ProcessingResponse {
	var id, port, key string
	for _, header := range headers {
		switch header.Key {
		case "x-sandbox-id":
			id = string(header.RawValue)
		case "x-sandbox-port":
			port = string(header.RawValue)
		case "agentbox-api-key":
			key = string(header.RawValue)
		}
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return refuse(httpstatus.StatusCode_BadRequest)
	}
	target := p.sandboxes[id]
	if target == nil || target.Namespace != p.namespaceOf(key) {
		return refuse(httpstatus.StatusCode_NotFound)
	}
	target.lastActive.Store(time.Now().UnixMilli())
	mutation := &extproc.HeaderMutation{
		SetHeaders: []*core.HeaderValueOption{
			overwrite("x-envoy-original-dst-host", net.JoinHostPort(target.IP, port)),
			overwrite("x-davit-sandbox", id),
		},
		RemoveHeaders: []string{"agentbox-api-key"},
	}
	return &extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_RequestHeaders{
		RequestHeaders: &extproc.HeadersResponse{Response: &extproc.CommonResponse{HeaderMutation: mutation}},
	}}
}

func overwrite(name, value string) *core.HeaderValueOption {
	return &core.HeaderValueOption{
		Header:       &core.HeaderValue{Key: name, RawValue: []byte(value)},
		AppendAction: core.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
	}
}

func refuse(code httpstatus.StatusCode) *extproc.ProcessingResponse {
	return &extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_ImmediateResponse{
		ImmediateResponse: &extproc.ImmediateResponse{Status: &httpstatus.HttpStatus{Code: code}},
	}}
}

func main() {
	var workload struct {
		Pods []*sandbox
		Keys struct{ Tenants map[string]string }
	}
	text, err := os.ReadFile(os.Args[2])
	if err == nil {
		err = json.Unmarshal(text, &workload)
	}
	if err != nil {
		log.Fatal(err)
	}
	service := &processor{sandboxes: map[string]*sandbox{}, tenants: workload.Keys.Tenants}
	for _, pod := range workload.Pods {
		service.sandboxes[pod.ID] = pod
	}

	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	// Stream workers reuse their stacks, and fixed windows stop the bandwidth probes.
	server := grpc.NewServer(
		grpc.NumStreamWorkers(uint32(128*runtime.GOMAXPROCS(0))),
		grpc.StaticStreamWindowSize(1<<24),
		grpc.StaticConnWindowSize(1<<24),
	)
	extproc.RegisterExternalProcessorServer(server, service)
	fmt.Println("ready")
	log.Fatal(server.Serve(listener))
}

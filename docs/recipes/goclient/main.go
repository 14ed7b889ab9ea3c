// Command goclient sends a run to the stack named ecsq and waits for it.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/config"

	"ecsq/shared/client"
)

func main() {
	if err := hello(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func hello(ctx context.Context) error {
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return err
	}
	queue, err := client.Open(ctx, cfg, "ecsq")
	if err != nil {
		return err
	}
	receipt, err := queue.Submit(ctx, []byte(`{
		"id": "hello-go",
		"image": "public.ecr.aws/docker/library/busybox:stable",
		"command": ["echo", "hello"]
	}`))
	if err != nil {
		return err
	}
	status, err := queue.Wait(ctx, receipt)
	if err != nil {
		return err
	}
	if status.Status != client.Succeeded {
		return fmt.Errorf("%s is %s: %s", status.ID, status.Status, status.Message)
	}
	fmt.Println(status.ID, status.Status)
	return nil
}

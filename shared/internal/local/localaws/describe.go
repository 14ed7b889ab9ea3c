package localaws

import (
	"encoding/xml"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"ecsq/shared/internal/local/wire"
)

// queryValues returns the values of the one parameter, or list of them, that
// an operation of the query protocol implements.
func queryValues(body []byte, parameter string) ([]string, error) {
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return nil, wire.Errorf("MalformedQueryString", "%v", err)
	}
	var values []string
	for _, key := range slices.Sorted(maps.Keys(form)) {
		name, _, _ := strings.Cut(key, ".")
		if name == "Action" || name == "Version" {
			continue
		}
		if name != parameter {
			return nil, wire.Unsupported("the parameter %s", key)
		}
		values = append(values, form.Get(key))
	}
	return values, nil
}

type stackDescription struct {
	StackName    string
	StackID      string `xml:"StackId"`
	StackStatus  string
	CreationTime time.Time
	Parameters   []stackParameter `xml:"Parameters>member"`
	Outputs      []stackOutput    `xml:"Outputs>member"`
}

type (
	stackParameter struct{ ParameterKey, ParameterValue string }
	stackOutput    struct{ OutputKey, OutputValue string }
)

func (w *World) describeStacks(body []byte) ([]byte, error) {
	names, err := queryValues(body, "StackName")
	if err != nil {
		return nil, err
	}
	var reply struct {
		XMLName xml.Name           `xml:"http://cloudformation.amazonaws.com/doc/2010-05-15/ DescribeStacksResponse"`
		Stacks  []stackDescription `xml:"DescribeStacksResult>Stacks>member"`
	}
	for _, stack := range w.stacks {
		if names == nil || names[0] == stack.Name || names[0] == stack.resolved.ID {
			reply.Stacks = append(reply.Stacks, stack.describe())
		}
	}
	if names != nil && reply.Stacks == nil {
		return nil, wire.Errorf("ValidationError", "Stack with id %s does not exist", names[0])
	}
	return xml.Marshal(reply)
}

func (s *Stack) describe() stackDescription {
	d := stackDescription{
		StackName:    s.Name,
		StackID:      s.resolved.ID,
		StackStatus:  "CREATE_COMPLETE",
		CreationTime: s.createdAt.UTC(),
	}
	for _, key := range slices.Sorted(maps.Keys(s.resolved.Parameters)) {
		d.Parameters = append(d.Parameters, stackParameter{ParameterKey: key, ParameterValue: s.resolved.Parameters[key]})
	}
	for _, key := range slices.Sorted(maps.Keys(s.Outputs)) {
		d.Outputs = append(d.Outputs, stackOutput{OutputKey: key, OutputValue: s.Outputs[key]})
	}
	return d
}

// AddSubnet makes a subnet known to DescribeSubnets.
func (w *World) AddSubnet(id string) {
	if !slices.Contains(w.subnets, id) {
		w.subnets = append(w.subnets, id)
	}
}

type subnet struct {
	ID            string `xml:"subnetId"`
	VPC           string `xml:"vpcId"`
	State         string `xml:"state"`
	Zone          string `xml:"availabilityZone"`
	FreeAddresses int    `xml:"availableIpAddressCount"`
}

func (w *World) describeSubnets(body []byte) ([]byte, error) {
	ids, passes, err := selection(body, "SubnetId", map[string]string{"vpc-id": vpcID})
	if err != nil {
		return nil, err
	}
	if !passes {
		ids = nil
	} else if ids == nil {
		ids = w.subnets
	}
	var reply struct {
		XMLName xml.Name `xml:"http://ec2.amazonaws.com/doc/2016-11-15/ DescribeSubnetsResponse"`
		Subnets []subnet `xml:"subnetSet>item"`
	}
	for _, id := range ids {
		if !slices.Contains(w.subnets, id) {
			return nil, wire.Errorf("InvalidSubnetID.NotFound", "The subnet ID '%s' does not exist", id)
		}
		reply.Subnets = append(reply.Subnets, subnet{
			ID:            id,
			VPC:           vpcID,
			State:         "available",
			Zone:          wire.Region + "a",
			FreeAddresses: w.ECS.FreeAddresses(id),
		})
	}
	return xml.Marshal(reply)
}

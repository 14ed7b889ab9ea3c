package localaws

import (
	"cmp"
	"encoding/xml"
	"net/url"
	"slices"
	"strings"

	"ecsq/shared/internal/local/wire"
)

// vpcID is the account's one VPC, which is its default.
const vpcID = "vpc-00000000"

// selection returns the ids that a Describe call names, and whether its filters let the
// resources through. Every resource has the same facts, so it is all or none.
func selection(body []byte, idParameter string, facts map[string]string) (ids []string, passes bool, err error) {
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return nil, false, wire.Errorf("MalformedQueryString", "%v", err)
	}
	passes, rest := true, url.Values{}
	for key := range form {
		filter, isName := strings.CutSuffix(key, ".Name")
		if !strings.HasPrefix(key, "Filter.") {
			rest[key] = form[key]
		} else if isName {
			fact, known := facts[form.Get(key)]
			if !known {
				return nil, false, wire.Unsupported("the filter %s", form.Get(key))
			}
			matched := false
			for other := range form {
				matched = matched || strings.HasPrefix(other, filter+".Value.") && form.Get(other) == fact
			}
			passes = passes && matched
		}
	}
	ids, err = queryValues([]byte(rest.Encode()), idParameter)
	return ids, passes, err
}

func (w *World) describeVPCs(body []byte) ([]byte, error) {
	type vpc struct {
		ID        string `xml:"vpcId"`
		State     string `xml:"state"`
		IsDefault bool   `xml:"isDefault"`
	}
	var reply struct {
		XMLName xml.Name `xml:"http://ec2.amazonaws.com/doc/2016-11-15/ DescribeVpcsResponse"`
		Set     struct {
			VPCs []vpc `xml:"item"`
		} `xml:"vpcSet"`
	}
	ids, passes, err := selection(body, "VpcId", map[string]string{"vpc-id": vpcID, "is-default": "true", "isDefault": "true"})
	if at := slices.IndexFunc(ids, func(id string) bool { return id != vpcID }); at >= 0 {
		return nil, wire.Errorf("InvalidVpcID.NotFound", "The vpc ID '%s' does not exist", ids[at])
	}
	if err != nil {
		return nil, err
	}
	if passes {
		reply.Set.VPCs = []vpc{{vpcID, "available", true}}
	}
	return xml.Marshal(reply)
}

func (w *World) describeNetworkInterfaces(body []byte) ([]byte, error) {
	type association struct {
		PublicIP string `xml:"publicIp"`
	}
	type networkInterface struct {
		ID          string       `xml:"networkInterfaceId"`
		VPC         string       `xml:"vpcId"`
		Subnet      string       `xml:"subnetId"`
		Address     string       `xml:"privateIpAddress"`
		Primary     string       `xml:"privateIpAddressesSet>item>privateIpAddress"`
		Association *association `xml:"association"`
	}
	var reply struct {
		XMLName    xml.Name           `xml:"http://ec2.amazonaws.com/doc/2016-11-15/ DescribeNetworkInterfacesResponse"`
		Interfaces []networkInterface `xml:"networkInterfaceSet>item"`
	}
	ids, err := queryValues(body, "NetworkInterfaceId")
	if len(ids) == 0 {
		return nil, cmp.Or(err, error(wire.Unsupported("DescribeNetworkInterfaces without ids")))
	}
	for _, id := range ids {
		found, exists := w.ECS.NetworkInterface(id)
		if !exists {
			return nil, wire.Errorf("InvalidNetworkInterfaceID.NotFound", "The networkInterface ID '%s' does not exist", id)
		}
		described := networkInterface{ID: id, VPC: vpcID, Subnet: found.Subnet, Address: found.Address, Primary: found.Address}
		if found.Public { // a task is reached the same way from everywhere
			described.Association = &association{found.Address}
		}
		reply.Interfaces = append(reply.Interfaces, described)
	}
	return xml.Marshal(reply)
}

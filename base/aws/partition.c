#include "base/aws/partition.h"

#include "base/text.h"

struct partition {
    const char *arn_prefix;
    const char *region_prefix;
    const char *domain;
    const char *main_region;
};

/* The first has every region that no other has. */
static const struct partition partitions[] = {
    {"arn:aws:", "", "amazonaws.com", "us-east-1"},
    {"arn:aws-cn:", "cn-", "amazonaws.com.cn", "cn-northwest-1"},
    {"arn:aws-eusc:", "eusc-", "amazonaws.eu", "eusc-de-east-1"},
    {"arn:aws-iso:", "us-iso-", "c2s.ic.gov", "us-iso-east-1"},
    {"arn:aws-iso-b:", "us-isob-", "sc2s.sgov.gov", "us-isob-east-1"},
    {"arn:aws-iso-e:", "eu-isoe-", "cloud.adc-e.uk", "eu-isoe-west-1"},
    {"arn:aws-iso-f:", "us-isof-", "csp.hci.ic.gov", "us-isof-south-1"},
    {"arn:aws-us-gov:", "us-gov-", "amazonaws.com", "us-gov-west-1"},
};

bool aws_is_region(const char *text)
{
    return *text && strlen(text) <= AWS_MAX_REGION_BYTES &&
           !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_")];
}

static const struct partition *partition_of(const char *region)
{
    for (size_t i = 1; i < COUNT_OF(partitions); i++) {
        if (text_starts_with(region, partitions[i].region_prefix))
            return &partitions[i];
    }
    return &partitions[0];
}

const char *aws_service_url(struct arena *arena, const char *service, const char *region)
{
    return arena_printf(arena, "https://%s.%s.%s", service, region, partition_of(region)->domain);
}

const char *aws_region_for_arn(const char *arn, const char *region)
{
    region = region ? region : partitions[0].main_region;
    for (size_t i = 0; arn && i < COUNT_OF(partitions); i++) {
        if (text_starts_with(arn, partitions[i].arn_prefix) && partition_of(region) != &partitions[i])
            return partitions[i].main_region;
    }
    return region;
}

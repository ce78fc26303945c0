# `make image`: an OCI image that holds only the static program. It needs no daemon and no network.
.PHONY: image
image: $(BUILD)/tracewell-image.tar

$(BUILD)/tracewell-image.tar: $(BUILD)/static/tracewell mk/image.sh
	$(call say,IMAGE)
	$(Q)sh mk/image.sh $< $(VERSION) $(ARCH) $@

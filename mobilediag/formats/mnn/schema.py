"""The part of the .mnn format that a scan reads. Releases have only appended to it, so one description serves all.

A table lists its fields in slot order, as `name:kind` or `name:kind=default`. A bare name is an int, and `_` is a
slot that is not read. `[kind]` is a vector. `<kind>` is a vector that may be huge, so it is only located.
"""


def _numbered(*runs: tuple[int, str]) -> dict[int, str]:
    return {number: name for first, names in runs for number, name in enumerate(names.split(), first) if name != "_"}


def _from_zero(names: str) -> dict[int, str]:
    return _numbered((0, names))


OP_TYPES = _numbered(
    (0, """AbsVal QuantizedAdd ArgMax AsString InstanceNorm BatchToSpaceND Copy BinaryOp Bnll Cast Concat Const
        Convolution ConvolutionDepthwise Crop CropAndResize ImageProcess Deconvolution DeconvolutionDepthwise Dequantize
        DetectionOutput Dropout Eltwise ELU Unique Exp ExpandDims Fill Flatten Im2Col Gather GatherV2 Im2Seq
        InnerProduct Input Interp Log LRN LSTM MatMul MoE NonMaxSuppression NonMaxSuppressionV2 Normalize Pack Padding
        Permute Pooling Power PReLU PriorBox Proposal QuantizedAvgPool QuantizedBiasAdd QuantizedConcat
        QuantizedDepthwiseConv2D QuantizedLogistic RasterAndInterpolate QuantizedMaxPool Texture RasterDiff
        QuantizedReshape QuantizedSoftmax QuantizeMaxMin QuantizeV2 Range Rank ReduceJoin Reduction ReLU ReLU6
        RequantizationRange Requantize Reshape Resize RNN ROIPooling Scale Selu Seq2Out Shape Sigmoid Size Slice SliceTf
        Softmax SpaceToBatchND SpatialProduct Col2Im Segment Squeeze StridedSlice CastLike StringSplit StringToNumber
        TanH TfQuantizedConv2D Threshold Tile TopKV2 Transpose UnaryOp Unpack Where Moments RNNSequenceGRU BatchMatMul
        Unsqueeze CosineSimilarity DepthToSpace SpaceToDepth ReverseSequence Pooling3D Convolution3D MatrixBandPart
        GatherND DetectionPostProcess UnravelIndex ScatterNd OneHot BroadcastTo Dilation2D Interp3D"""),
    (128, """Raster ConvertTensor ArgMin LinSpace RandomUniform TensorArray TensorArraySize TensorArrayRead
        TensorArrayWrite TensorArrayGather TensorArrayScatter TensorArraySplit TensorArrayConcat LSTMBlockCell Reverse
        ROIAlign RandomNormal TensorArrayInsert TensorArrayErase EyeLike CumSum Det CumProd ScatterElements
        GatherElements Svd Histogram DynamicQuant Stft"""),
    (256, """Plugin Select ZerosLike Broastcast SetDiff1D ReluGrad Identity PoolGrad SoftmaxGrad Conv2DBackPropFilter
        TrainableParam BatchNorm ConvTranspose3D ZeroGrad"""),
    (299, "Attention FmhaV2 Fmhca SeqLen2Spatial SplitGeLU GroupNorm LinearAttention RoPE"),
    (512, "Extra ConvInt8 Int8ToFloat DepthwiseConvInt8 PoolInt8 FloatToInt8 EltwiseInt8"),
    (600, "While If _ LayerNorm GridSample"),
)  # fmt: skip

# Which table an op's `main` is, by its `main_type`. Those left out hold nothing that a scan needs.
PARAMETER_TABLES = _numbered(
    (2, "ArgMax _ Axis BatchNorm BinaryOp Blob CastParam Convolution2D Crop CropAndResize _ DetectionOutput Eltwise"),
    (15, "ExpandDims _ Flatten Gather GatherV2 InnerProduct Input Interp LRN LSTM MatMul _ Normalize PackParam"),
    (29, "Permute Plugin Pool PRelu PriorBox Proposal"),
    (47, "Range _ _ ReductionParam Relu Relu6 _ _ Reshape Resize RoiParameters Scale Selu Size Slice SliceTf"),
    (63, "SpaceBatch SqueezeParam StridedSliceParam TensorConvertInfo TfQuantizedConv2D TopKV2 Transpose UnaryOp"),
    (71, "MomentsParam RNNParam BatchMatMulParam QuantizedFloatParam DepthSpaceParam _ ReverseSequenceParam Extra"),
    (79, "Pool3D Convolution3D ELU DetectionPostProcessParam OneHotParam PadParam WhileParam IfParam RandomUniform"),
    (88, "LayerNorm TensorArray _ GridSample LoopParam _ CumSum GroupNorm _ _ AttentionParam StftParam _ ShapeParam"),
    (102, "RoPEParam"),
)

# Each is stored as a byte, except those in WIDE_ENUMS.
ENUMS: dict[str, dict[int, str]] = {
    "dtype": _from_zero(
        """DT_INVALID DT_FLOAT DT_DOUBLE DT_INT32 DT_UINT8 DT_INT16 DT_INT8 DT_STRING DT_COMPLEX64 DT_INT64 DT_BOOL
        DT_QINT8 DT_QUINT8 DT_QINT32 DT_BFLOAT16 DT_QINT16 DT_QUINT16 DT_UINT16 DT_COMPLEX128 DT_HALF DT_RESOURCE
        DT_VARIANT"""
    ),
    "binary": _from_zero(
        """ADD SUB MUL DIV MAX_TEMP MIN_TEMP POW REALDIV MINIMUM MAXIMUM GREATER GREATER_EQUAL LESS FLOORDIV
        SquaredDifference EQUAL LESS_EQUAL FLOORMOD _ MOD ATAN2 LOGICALOR NOTEQUAL BITWISE_AND BITWISE_OR BITWISE_XOR
        LOGICALXOR LEFTSHIFT RIGHTSHIFT MUL_SILU"""
    ),
    "unary": _from_zero(
        """ABS NEG FLOOR CEIL SQUARE SQRT RSQRT EXP LOG SIN COS TAN ASIN ACOS ATAN RECIPROCAL LOG1P BNLL ACOSH SINH
        ASINH ATANH SIGN ROUND COSH ERF ERFC ERFINV EXPM1 SIGMOID TANH HARDSWISH GELU GELU_STANDARD SILU"""
    ),
    "layout": _from_zero("NCHW NHWC NC4HW4 NHWC4 UNKNOWN"),
    "framework": _from_zero("CAFFE TENSORFLOW TFLITE ONNX TORCH"),
    "usage": _from_zero("INFERENCE TRAIN INFERENCE_STATIC"),
    "padding": _from_zero("CAFFE VALID SAME"),
    "padvalue": _from_zero("CONSTANT REFLECT SYMMETRIC EDGE"),
    "pooling": _from_zero("MAXPOOL AVEPOOL"),
    "poolcount": _from_zero("DEFAULT INCLUDE_PADDING EXCLUDE_PADDING"),
    "eltwise": _from_zero("PROD SUM MAXIMUM SUB"),
    "reduction": _from_zero("SUM ASUM SUMSQ MEAN MAXIMUM MINIMUM PROD ANY ALL"),
    "sampling": _from_zero("BILINEAR NEAREST"),
    "border": _from_zero("ZEROS CLAMP REFLECTION CUBE"),
    "blockorder": _from_zero("DCR CRD"),
    "coordinates": _from_zero(
        "NotSet AlignCorners HalfPixels PytorchHalfPixels Asymmetric TensorflowHalfPixels TensorflowCropAndResize"
    ),
}
WIDE_ENUMS = frozenset({"dtype", "binary", "unary"})

TABLES = {
    # The file
    "Net": """bizCode:string extraTensorDescribe:<TensorDescribe> extraInfo:ExtraInfo oplists:<Op> outputName:[string] _
        sourceType:framework tensorName:[string] _ usage:usage subgraphs:<SubGraphProto> mnn_uuid:string""",
    "ExtraInfo": "buffer:<byte> name:string version:string",
    "SubGraphProto": "name:string inputs:[int] outputs:[int] tensors:[string] nodes:<Op>",
    "Op": """inputIndexes:[int] main_type:ubyte main:union name:string outputIndexes:[int] type
        defaultDimentionFormat:layout=1 externalPath:string""",
    "Input": "dims:[int] dtype:dtype=1 dformat:layout=2",
    "Blob": """dims:[int] dataFormat:layout dataType:dtype=1 uint8s:<ubyte> int8s:<byte> int32s:<int> int64s:<long>
        float32s:<float> _ external:[long]""",
    "Extra": "type:string engine:string info:<byte> attr:[Attribute] vector:bool",
    "Plugin": "type:string attr:[Attribute]",
    "Attribute": "s:string i b:bool key:string _ f:float tensor:Blob list:ListValue",
    "ListValue": "_ i:[int] f:<float>",
    # Static models
    "TensorDescribe": "blob:Blob index name:string regions:<Region> quantInfo:TensorQuantInfo",
    "TensorQuantInfo": "scale:float zero:float",
    "Region": "src:View dst:View size:[int]",
    "View": "offset stride:[int]",
    "LoopParam": """_ _ _ extraTensorInfos:[TensorDescribe] parallel:bool=1 loopNumber commands:[RegionCommand]
        initCommand:[RegionCommand]""",
    "RegionCommand": "op:Op _ size:[int] _ _ fuse:int=-1 iterIndexes:[int]",
    # Control flow
    "StringVec": "data:[string]",
    "IfParam": "then_graph:string else_graph:string aliases_inputs:[StringVec] aliases_outputs:[StringVec]",
    "WhileParam": """cond_graph:string body_graph:string aliases_inputs:[StringVec] aliases_outputs:[string]
        aliases_updates:[StringVec]""",
    "TensorArray": """dynamic_size:bool identical_element_shapes:bool element_shape:[int] T:dtype=1 axis keepdims:bool=1
        new_axis:bool""",
    # Movement
    "Axis": "axis",
    "Crop": "axis:int=2 offset:[int]",
    "DepthSpaceParam": "blockSize mode:blockorder",
    "ExpandDims": "T:dtype Tdim:dtype axis",
    "Flatten": "axis endAxis",
    "Gather": "Tindices:dtype Tparams:dtype validateIndices:bool axis",
    "GatherV2": "Taxis:dtype Tindices:dtype Tparams:dtype",
    "PackParam": "dataType:dtype axis",
    "PadParam": "mode:padvalue",
    "Permute": "dims:[int]",
    "Reshape": "dims:[int] dimType:layout",
    "ReverseSequenceParam": "batchDim seqDim",
    "Slice": "axis slicePoints:[int] sourceType:framework",
    "SliceTf": "T:dtype",
    "SpaceBatch": "blockShape:IntBlob padding:IntBlob",
    "IntBlob": "dims:[int] dataFormat:layout dataType:dtype=1 _ _ int32s:[int]",
    "SqueezeParam": "squeezeDims:[int]",
    "StridedSliceParam": "Index:dtype T:dtype beginMask endMask ellipsisMask newAxisMask shrinkAxisMask fromType",
    "TensorConvertInfo": "source:layout dest:layout",
    "Transpose": "Tperm:dtype",
    # Windows and sampling
    "Convolution2D": """common:Convolution2DCommon weight:<float> bias:<float> quanParameter:IDSTQuan
        symmetricQuan:QuantizedFloatParam _ external:[long]""",
    "Convolution2DCommon": """padX padY kernelX:int=1 kernelY:int=1 strideX:int=1 strideY:int=1 dilateX:int=1
        dilateY:int=1 padMode:padding group:int=1 outputCount inputCount relu:bool relu6:bool pads:[int] outPads:[int]
        hasOutputShape:bool""",
    "Convolution3D": "common:Convolution3DCommon weight:<float> bias:<float> external:[long]",
    "Convolution3DCommon": """dilates:[int] strides:[int] kernels:[int] pads:[int] padMode:padding inputCount
        outputCount relu:bool relu6:bool group:int=1 outPads:[int] hasOutputShape:bool""",
    "TfQuantizedConv2D": "bias:<int> _ common:Convolution2DCommon weight:<ubyte>",
    "IDSTQuan": "buffer:<byte> alpha:<float> type _ _ scaleIn:float scaleOut:float aMaxOrBits _ _ has_scaleInt:bool",
    "QuantizedFloatParam": "weight:<byte> bias:<int> scale:<float> _ _ nbits:int=8 _ _ _ _ _ outputDataType:dtype=6",
    "Pool": """padX padY isGlobal:bool kernelX kernelY strideX strideY type:pooling padType:padding dataType:dtype=1
        ceilModel:bool=1 pads:[int] countType:poolcount""",
    "Pool3D": "strides:[int] kernels:[int] pads:[int] type:pooling padType:padding isGlobal:bool",
    "Interp": """widthScale:float heightScale:float outputWidth outputHeight resizeType alignCorners:bool
        halfPixelCenters:bool widthOffset:float heightOffset:float cubicCoeffA:float=-0.75 ctm:coordinates
        depthScale:float outputDepth depthOffset:float""",
    "Resize": "xScale:float yScale:float",
    "GridSample": "mode:sampling paddingMode:border alignCorners:bool backward:bool",
    "CropAndResize": "extrapolationValue:float method:sampling",
    "RoiParameters": "pooledWidth pooledHeight spatialScale:float samplingRatio:int=-1 aligned:bool poolType:pooling=1",
    # Arithmetic
    "ArgMax": "outMaxVal topK axis softmaxThreshold",
    "AttentionParam": "kv_cache:bool=1 _ _ _ _ output_c4:bool",
    "BatchMatMulParam": "adjX:bool adjY:bool",
    "BatchNorm": "channels slopeData:<float>",
    "BinaryOp": "opType:binary T:dtype=1 activationType",
    "CastParam": "srcT:dtype dstT:dtype",
    "CumSum": "exclusive:bool reverse:bool",
    "ELU": "alpha:float",
    "Eltwise": "type:eltwise coeff:[float]",
    "GroupNorm": "axis epsilon:float gamma:<float> beta:<float> group:int=1 bSwish",
    "InnerProduct": "outputCount biasTerm weightSize weight:<float> bias:<float> axis transpose:bool",
    "LayerNorm": "axis:[int] epsilon:float gamma:<float> beta:<float> group:int=1 external:[long] useRMSNorm:bool",
    "LRN": "regionType localSize alpha:float beta:float bias:float=1",
    "LSTM": "outputCount weightSize clippingThreshold:float",
    "MatMul": "T:dtype transposeA:bool transposeB:bool",
    "MomentsParam": "dim:[int] keepDims:bool=1",
    "Normalize": "acrossSpatial channelShared eps:float",
    "OneHotParam": "dType:dtype=1 axis:int=-1",
    "PRelu": "slopeCount slope:<float>",
    "RandomUniform": "seed seed2 type:dtype=1 low:float high:float=1",
    "Range": "Tidx:dtype",
    "ReductionParam": "operation:reduction dim:[int] coeff:float keepDims:bool dType:dtype=1",
    "Relu": "slope:float",
    "Relu6": "minValue:float maxValue:float=6",
    "RNNParam": "numUnits isBidirectionalRNN:bool linearBeforeReset:bool keepAllOutputs:bool",
    "RoPEParam": "_ num_head kv_num_head head_dim",
    "Scale": "channels scaleData:<float> biasData:<float> external:[long]",
    "Selu": "scale:float alpha:float",
    "ShapeParam": "hasStart:bool start hasEnd:bool end",
    "Size": "outputDataType:dtype",
    "StftParam": "n_fft hop_length abs:bool=1",
    "TopKV2": "T:dtype=1 sorted:bool largest:bool=1",
    "UnaryOp": "opType:unary T:dtype",
    # Detection
    "DetectionOutput": "classCount _ nmsTopK keepTopK",
    "DetectionPostProcessParam": "maxDetections maxClassesPerDetection",
    "PriorBox": "minSizes:[float] maxSizes:[float] aspectRatios:[float] _ flip:bool",
    "Proposal": "_ _ preNmsTopN afterNmsTopN",
}

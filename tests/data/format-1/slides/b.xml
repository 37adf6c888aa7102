<Annotations>
	<Annotation Id="1" Name="Red" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="200" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes/>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
			<Region Id="1" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="56.2" Area="247.7" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="1">
				<Attributes/>
				<Vertices>
					<Vertex X="209" Y="95" Z="0"/>
					<Vertex X="208" Y="92" Z="0"/>
					<Vertex X="206" Y="89" Z="0"/>
					<Vertex X="203" Y="87" Z="0"/>
					<Vertex X="200" Y="86" Z="0"/>
					<Vertex X="197" Y="87" Z="0"/>
					<Vertex X="194" Y="89" Z="0"/>
					<Vertex X="192" Y="92" Z="0"/>
					<Vertex X="191" Y="95" Z="0"/>
					<Vertex X="192" Y="98" Z="0"/>
					<Vertex X="194" Y="101" Z="0"/>
					<Vertex X="197" Y="103" Z="0"/>
					<Vertex X="200" Y="104" Z="0"/>
					<Vertex X="203" Y="103" Z="0"/>
					<Vertex X="206" Y="101" Z="0"/>
					<Vertex X="208" Y="98" Z="0"/>
					<Vertex X="209" Y="95" Z="0"/>
				</Vertices>
			</Region>
		</Regions>
		<Plots/>
	</Annotation>
	<Annotation Id="2" Name="Red" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="200" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes>
			<Attribute Name="Description" Id="0" Value="histobridge: predicted result-8eecb5f411180ab3"/>
		</Attributes>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
				<AttributeHeader Id="2" Name="histobridge" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
			<Region Id="3" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.0" LengthMicrons="114.8" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="3">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="180" Y="47" Z="0"/>
					<Vertex X="180" Y="56" Z="0"/>
					<Vertex X="182" Y="62" Z="0"/>
					<Vertex X="188" Y="68" Z="0"/>
					<Vertex X="194" Y="70" Z="0"/>
					<Vertex X="202" Y="70" Z="0"/>
					<Vertex X="209" Y="67" Z="0"/>
					<Vertex X="213" Y="63" Z="0"/>
					<Vertex X="216" Y="56" Z="0"/>
					<Vertex X="216" Y="48" Z="0"/>
					<Vertex X="214" Y="42" Z="0"/>
					<Vertex X="208" Y="37" Z="0"/>
					<Vertex X="203" Y="34" Z="0"/>
					<Vertex X="194" Y="34" Z="0"/>
					<Vertex X="187" Y="37" Z="0"/>
					<Vertex X="183" Y="41" Z="0"/>
					<Vertex X="180" Y="47" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="4" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1034.2" LengthMicrons="114.7" AreaMicrons="1034.2" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="4">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="255" Y="48" Z="0"/>
					<Vertex X="255" Y="55" Z="0"/>
					<Vertex X="257" Y="60" Z="0"/>
					<Vertex X="262" Y="66" Z="0"/>
					<Vertex X="269" Y="70" Z="0"/>
					<Vertex X="277" Y="70" Z="0"/>
					<Vertex X="283" Y="67" Z="0"/>
					<Vertex X="288" Y="63" Z="0"/>
					<Vertex X="290" Y="60" Z="0"/>
					<Vertex X="291" Y="56" Z="0"/>
					<Vertex X="291" Y="49" Z="0"/>
					<Vertex X="289" Y="44" Z="0"/>
					<Vertex X="287" Y="41" Z="0"/>
					<Vertex X="283" Y="37" Z="0"/>
					<Vertex X="277" Y="34" Z="0"/>
					<Vertex X="269" Y="34" Z="0"/>
					<Vertex X="263" Y="36" Z="0"/>
					<Vertex X="258" Y="42" Z="0"/>
					<Vertex X="255" Y="48" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="5" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1033.0" LengthMicrons="114.7" AreaMicrons="1033.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="5">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="330" Y="47" Z="0"/>
					<Vertex X="330" Y="56" Z="0"/>
					<Vertex X="332" Y="62" Z="0"/>
					<Vertex X="338" Y="68" Z="0"/>
					<Vertex X="344" Y="70" Z="0"/>
					<Vertex X="352" Y="70" Z="0"/>
					<Vertex X="359" Y="67" Z="0"/>
					<Vertex X="363" Y="63" Z="0"/>
					<Vertex X="366" Y="56" Z="0"/>
					<Vertex X="366" Y="48" Z="0"/>
					<Vertex X="364" Y="42" Z="0"/>
					<Vertex X="359" Y="38" Z="0"/>
					<Vertex X="353" Y="34" Z="0"/>
					<Vertex X="344" Y="34" Z="0"/>
					<Vertex X="337" Y="37" Z="0"/>
					<Vertex X="333" Y="41" Z="0"/>
					<Vertex X="330" Y="47" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="6" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.0" LengthMicrons="114.8" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="6">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="30" Y="127" Z="0"/>
					<Vertex X="30" Y="136" Z="0"/>
					<Vertex X="32" Y="142" Z="0"/>
					<Vertex X="38" Y="148" Z="0"/>
					<Vertex X="44" Y="150" Z="0"/>
					<Vertex X="52" Y="150" Z="0"/>
					<Vertex X="59" Y="147" Z="0"/>
					<Vertex X="63" Y="143" Z="0"/>
					<Vertex X="66" Y="136" Z="0"/>
					<Vertex X="66" Y="128" Z="0"/>
					<Vertex X="64" Y="122" Z="0"/>
					<Vertex X="58" Y="117" Z="0"/>
					<Vertex X="53" Y="114" Z="0"/>
					<Vertex X="44" Y="114" Z="0"/>
					<Vertex X="37" Y="117" Z="0"/>
					<Vertex X="33" Y="121" Z="0"/>
					<Vertex X="30" Y="127" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="7" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.6" Area="1032.7" LengthMicrons="114.6" AreaMicrons="1032.7" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="7">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="105" Y="128" Z="0"/>
					<Vertex X="105" Y="135" Z="0"/>
					<Vertex X="107" Y="140" Z="0"/>
					<Vertex X="112" Y="146" Z="0"/>
					<Vertex X="119" Y="150" Z="0"/>
					<Vertex X="127" Y="150" Z="0"/>
					<Vertex X="133" Y="147" Z="0"/>
					<Vertex X="138" Y="143" Z="0"/>
					<Vertex X="140" Y="140" Z="0"/>
					<Vertex X="141" Y="136" Z="0"/>
					<Vertex X="141" Y="129" Z="0"/>
					<Vertex X="139" Y="124" Z="0"/>
					<Vertex X="137" Y="121" Z="0"/>
					<Vertex X="133" Y="117" Z="0"/>
					<Vertex X="127" Y="114" Z="0"/>
					<Vertex X="119" Y="114" Z="0"/>
					<Vertex X="113" Y="116" Z="0"/>
					<Vertex X="108" Y="121" Z="0"/>
					<Vertex X="105" Y="128" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="8" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.0" LengthMicrons="114.8" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="8">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="180" Y="127" Z="0"/>
					<Vertex X="180" Y="136" Z="0"/>
					<Vertex X="182" Y="142" Z="0"/>
					<Vertex X="188" Y="148" Z="0"/>
					<Vertex X="194" Y="150" Z="0"/>
					<Vertex X="202" Y="150" Z="0"/>
					<Vertex X="209" Y="147" Z="0"/>
					<Vertex X="213" Y="143" Z="0"/>
					<Vertex X="216" Y="136" Z="0"/>
					<Vertex X="216" Y="128" Z="0"/>
					<Vertex X="214" Y="122" Z="0"/>
					<Vertex X="208" Y="117" Z="0"/>
					<Vertex X="203" Y="114" Z="0"/>
					<Vertex X="194" Y="114" Z="0"/>
					<Vertex X="187" Y="117" Z="0"/>
					<Vertex X="183" Y="121" Z="0"/>
					<Vertex X="180" Y="127" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="9" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.7" Area="1034.2" LengthMicrons="114.7" AreaMicrons="1034.2" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="9">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="255" Y="128" Z="0"/>
					<Vertex X="255" Y="135" Z="0"/>
					<Vertex X="257" Y="140" Z="0"/>
					<Vertex X="262" Y="146" Z="0"/>
					<Vertex X="269" Y="150" Z="0"/>
					<Vertex X="277" Y="150" Z="0"/>
					<Vertex X="283" Y="147" Z="0"/>
					<Vertex X="288" Y="143" Z="0"/>
					<Vertex X="290" Y="140" Z="0"/>
					<Vertex X="291" Y="136" Z="0"/>
					<Vertex X="291" Y="129" Z="0"/>
					<Vertex X="289" Y="124" Z="0"/>
					<Vertex X="287" Y="121" Z="0"/>
					<Vertex X="283" Y="117" Z="0"/>
					<Vertex X="277" Y="114" Z="0"/>
					<Vertex X="269" Y="114" Z="0"/>
					<Vertex X="263" Y="116" Z="0"/>
					<Vertex X="258" Y="122" Z="0"/>
					<Vertex X="255" Y="128" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="10" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.8" Area="1034.0" LengthMicrons="114.8" AreaMicrons="1034.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="10">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="330" Y="127" Z="0"/>
					<Vertex X="330" Y="136" Z="0"/>
					<Vertex X="332" Y="142" Z="0"/>
					<Vertex X="338" Y="148" Z="0"/>
					<Vertex X="344" Y="150" Z="0"/>
					<Vertex X="352" Y="150" Z="0"/>
					<Vertex X="359" Y="147" Z="0"/>
					<Vertex X="363" Y="143" Z="0"/>
					<Vertex X="366" Y="136" Z="0"/>
					<Vertex X="366" Y="128" Z="0"/>
					<Vertex X="364" Y="122" Z="0"/>
					<Vertex X="358" Y="117" Z="0"/>
					<Vertex X="353" Y="114" Z="0"/>
					<Vertex X="344" Y="114" Z="0"/>
					<Vertex X="337" Y="117" Z="0"/>
					<Vertex X="333" Y="121" Z="0"/>
					<Vertex X="330" Y="127" Z="0"/>
				</Vertices>
			</Region>
		</Regions>
		<Plots/>
	</Annotation>
	<Annotation Id="3" Name="Reviewed" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="0" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes>
			<Attribute Name="Description" Id="0" Value="histobridge: result-8eecb5f411180ab3"/>
		</Attributes>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
		</Regions>
		<Plots/>
	</Annotation>
<Annotation Id="4" Name="Blue" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="0" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes>
			<Attribute Name="Description" Id="0" Value="histobridge: result-8eecb5f411180ab3"/>
		</Attributes>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
		<Region Id="2" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="114.6" Area="1032.7" LengthMicrons="114.6" AreaMicrons="1032.7" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="2">
				<Attributes>
					<Attribute Name="2" Id="0" Value="histobridge: predicted"/>
				</Attributes>
				<Vertices>
					<Vertex X="105" Y="48" Z="0"/>
					<Vertex X="105" Y="55" Z="0"/>
					<Vertex X="107" Y="60" Z="0"/>
					<Vertex X="112" Y="66" Z="0"/>
					<Vertex X="119" Y="70" Z="0"/>
					<Vertex X="127" Y="70" Z="0"/>
					<Vertex X="133" Y="67" Z="0"/>
					<Vertex X="138" Y="63" Z="0"/>
					<Vertex X="140" Y="60" Z="0"/>
					<Vertex X="141" Y="56" Z="0"/>
					<Vertex X="141" Y="49" Z="0"/>
					<Vertex X="139" Y="44" Z="0"/>
					<Vertex X="137" Y="41" Z="0"/>
					<Vertex X="133" Y="37" Z="0"/>
					<Vertex X="127" Y="34" Z="0"/>
					<Vertex X="119" Y="34" Z="0"/>
					<Vertex X="113" Y="36" Z="0"/>
					<Vertex X="108" Y="41" Z="0"/>
					<Vertex X="105" Y="48" Z="0"/>
				</Vertices>
			</Region>
			</Regions>
		<Plots/>
	</Annotation>
</Annotations>